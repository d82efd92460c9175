#pragma once

#include "tasks/text/gguf_description.h"

namespace halftune {

// Adds the tokenizer and the chat template, with the stop texts. Throws InputError for a tokenizer that
// llama.cpp cannot follow.
void add_gguf_tokenizer(const TextModel& model, GgufDescription& description);

}  // namespace halftune
