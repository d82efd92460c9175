#pragma once

#include "text/tokenizer.h"

namespace halftune {

// Those that are installed with the program, since a single file of weights has no tokenizer.
enum class PromptVocabulary { qwen, t5 };

// From the model's own folder if that holds a tokenizer.json or vocab.json, and else the installed one. The
// folder may be empty. It is read once, until its files change. T5's end token is ending(), and is not added.
// Throws InputError, or RunError if the installed one is missing.
Tokenizer prompt_tokenizer(PromptVocabulary vocabulary, const fs::path& folder);

}  // namespace halftune
