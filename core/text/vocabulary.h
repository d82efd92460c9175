#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe_lists.h"
#include "text/tokenizer.h"

namespace halftune {

// Tokens by their ids, and ids by their tokens.
class Vocabulary {
 public:
  // Throws InputError, with no path in it.
  explicit Vocabulary(const BpeLists& lists);

  std::optional<TokenId> id_of(std::string_view token) const;
  std::string_view token_of(TokenId id) const;  // Empty for an unknown id.
  TokenId end_of_ids() const { return static_cast<TokenId>(spans_.size()); }
  TokenId count() const { return count_; }

 private:
  static constexpr TokenId free_slot = -1;
  std::size_t slot_of(std::string_view token) const;

  std::string spellings_;
  std::vector<TextSpan> spans_;  // by id
  std::vector<TokenId> slots_;   // An open hash table, at most half full.
  TokenId count_;
};

// Byte-level vocabularies spell each byte as a visible character: itself, or else one from U+0100 up.

bool is_visible_byte(unsigned char byte);
const std::string& spelling_of_byte(unsigned char byte);

// Unset if a character of the text stands for no byte.
std::optional<std::string> bytes_spelled_by(std::string_view text);

}  // namespace halftune
