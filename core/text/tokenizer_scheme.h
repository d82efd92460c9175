#pragma once

#include "base/files.h"
#include "text/added_tokens.h"

namespace halftune {

// A tokenizer in the terms of llama.cpp, which has a few ways to cut a text built in.
struct TokenizerScheme {
  // Its tokenizer.ggml.pre if it spells bytes. Empty if its tokens are pieces with a mark for a space.
  std::string byte_splitter;
  // Where it adds a space.
  bool space_at_start = false;
  bool space_after_added_token = false;
  BpeLists lists;
  std::vector<AddedToken> added_tokens;  // as often as its files state each
  std::string unknown_token;
};

// The tokenizer.ggml.model of pieces that are merged by their scores.
inline constexpr const char* scored_pieces = "llama";

// Of a transformers folder. Throws InputError, with no path in it for one that llama.cpp cannot follow.
TokenizerScheme read_tokenizer_scheme(const fs::path& folder);

}  // namespace halftune
