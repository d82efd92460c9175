#pragma once

#include "run/engine.h"

namespace halftune {

// Writes a transformers folder: the model with the adapters added in, its tokenizer and its chat template.
void merge_text_model(const MergeRequest& request, Channel& channel);

}  // namespace halftune
