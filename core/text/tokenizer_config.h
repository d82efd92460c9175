#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "text/added_tokens.h"

namespace halftune {

// A token that a setting such as bos_token names.
struct NamedToken {
  AddedToken token;
  bool has_options = false;  // It is stated as an object.
};

// What transformers reads beside the tokenizer itself: tokenizer_config.json, special_tokens_map.json and
// added_tokens.json, over the defaults of the class that they name.
struct TokenizerConfig {
  // The Llama classes put the beginning token first or not, whatever the post-processor says.
  std::optional<bool> adds_beginning;

  // With add_prefix_space, LlamaTokenizer sets tokenizer.json aside and converts tokenizer.model again.
  bool converts_sentencepiece = false;
  bool converted_prefix_space = true;
  bool legacy = true;  // A converted tokenizer puts that space after each special token too.

  // Overrides a pre-tokenizer that is ByteLevel alone.
  std::optional<bool> byte_level_prefix_space;

  std::string beginning, ending;
  std::vector<AddedToken> listed_tokens;  // by id
  bool list_is_complete = false;          // Otherwise tokenizer.json has the last word on its own tokens.
  std::vector<NamedToken> named_tokens;
};

// Throws InputError.
TokenizerConfig read_tokenizer_config(const fs::path& folder);

}  // namespace halftune
