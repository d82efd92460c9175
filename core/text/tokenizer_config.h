#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "text/added_tokens.h"

namespace halftune {

inline constexpr std::int64_t largest_tokenizer_file = 256 << 20;

// All but the plain one take only the vocabulary and post-processor of a tokenizer.json, and bring their own
// steps.
enum class TokenizerClass { plain, gpt2, qwen2, qwen3_5, llama, code_llama, gemma, t5 };

inline bool is_byte_level(TokenizerClass kind) {
  return kind == TokenizerClass::gpt2 || kind == TokenizerClass::qwen2 || kind == TokenizerClass::qwen3_5;
}

// A token that a setting such as bos_token names.
struct NamedToken {
  AddedToken token;
  bool has_options = false;  // It is stated as an object.
};

// What transformers reads beside the tokenizer itself: tokenizer_config.json, special_tokens_map.json and
// added_tokens.json, over the defaults of the class that they name.
struct TokenizerConfig {
  TokenizerClass kind = TokenizerClass::plain;
  // A tokenizer.json's post-processor decides instead, but for Code Llama.
  bool adds_beginning = false;
  std::optional<bool> prefix_space;
  std::optional<bool> legacy;  // That space follows each special token too.

  std::string beginning, ending;
  std::vector<AddedToken> listed_tokens;  // by id
  bool list_is_complete = false;          // Otherwise tokenizer.json has the last word on its own tokens.
  std::vector<NamedToken> named_tokens;
};

// Throws InputError.
TokenizerConfig read_tokenizer_config(const fs::path& folder);

}  // namespace halftune
