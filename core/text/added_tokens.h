#pragma once

#include <nlohmann/json_fwd.hpp>

#include <bitset>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/aligned_text.h"
#include "text/tokenizer_steps.h"
#include "text/vocabulary.h"

namespace halftune {

// A token that is found in a text before that is cut into words.
struct AddedToken {
  std::string content;
  bool special = false;
  bool normalized = false;   // It is sought in the normalized text.
  bool single_word = false;  // It is not found inside a word.
  bool lstrip = false;       // It takes the white space before it,
  bool rstrip = false;       // or after it.
};

// From an object, or from the bare content. `special` holds where the entry does not say.
AddedToken added_token_of(const nlohmann::json& entry, bool special);

struct TokenOrText {
  TextSpan span;
  std::optional<TokenId> id;  // Unset for plain text, which is never empty.
};

// Finds a set of tokens in a text: the leftmost first, and of those the longest.
class TokenFinder {
 public:
  void add(const std::string& spelling, TokenId id);
  std::vector<TokenOrText> cut(std::string_view text, const std::map<TokenId, AddedToken>& tokens) const;

 private:
  struct Node {
    std::map<char, std::size_t> children;
    std::optional<TokenId> id;
  };
  TokenOrText longest_at(std::string_view text, std::size_t begin) const;

  std::vector<Node> trie_{1};
  std::bitset<256> first_bytes_;
};

class AddedTokens {
 public:
  // A token that neither the vocabulary nor this has takes the next id, whatever id a file states for it.
  void add(const AddedToken& token, const Vocabulary& vocabulary, const Normalizer& normalizer);

  std::vector<TokenOrText> cut_raw(std::string_view text) const { return raw_.cut(text, tokens_); }
  std::vector<TokenOrText> cut_normalized(std::string_view text) const {
    return normalized_.cut(text, tokens_);
  }

  std::optional<TokenId> id_of(std::string_view content) const;
  std::string_view token_of(TokenId id) const;  // Empty for an unknown id.
  TokenId end_of_ids() const { return tokens_.empty() ? 0 : tokens_.rbegin()->first + 1; }

 private:
  std::map<TokenId, AddedToken> tokens_;
  std::map<std::string, TokenId, std::less<>> ids_;
  TokenFinder raw_, normalized_;
};

}  // namespace halftune
