#pragma once

#include "text/tokenizer_config.h"

// The steps that transformers gives a tokenizer, written into the parts of a tokenizer.json.
namespace halftune {

// For a tokenizer.model, which has none.
void set_sentencepiece_steps(nlohmann::json& parts, const TokenizerConfig& config);

// In place of those that the file has, unless the class is the plain one.
void set_steps_of_class(nlohmann::json& parts, const TokenizerConfig& config);

}  // namespace halftune
