#pragma once

#include <nlohmann/json.hpp>

#include <string_view>

#include "base/files.h"
#include "text/bpe_lists.h"
#include "text/tokenizer_config.h"

namespace halftune {

// What a tokenizer.json says.
struct TokenizerDescription {  // NOLINT(bugprone-exception-escape): the JSON library's destructor allocates
  nlohmann::json parts;        // with an empty model.vocab and model.merges
  BpeLists lists;
};

// Throws InputError, with no path in it.
TokenizerDescription parse_tokenizer_json(std::string_view text);

// transformers does not encode with a tokenizer.model. It makes the parts of a tokenizer.json of it, which
// treat spaces and special tokens differently, and so does this.

// The "model" and "added_tokens" in the bytes of a tokenizer.model. Throws InputError, with no path in it.
TokenizerDescription parse_sentencepiece(std::string_view bytes);

// The steps that transformers gives a tokenizer, written into the parts of a tokenizer.json.

// For a tokenizer.model, which has none.
void set_sentencepiece_steps(nlohmann::json& parts, const TokenizerConfig& config);

// In place of those that the file has, unless the class is the plain one.
void set_steps_of_class(nlohmann::json& parts, const TokenizerConfig& config);

// The tokenizer.json, tokenizer.model or vocab.json that transformers would read. Throws InputError.
fs::path tokenizer_file_in(const fs::path& folder, const TokenizerConfig& config);

// With its steps changed as the configuration asks. Throws InputError.
TokenizerDescription read_tokenizer_file(const fs::path& path, const TokenizerConfig& config);

}  // namespace halftune
