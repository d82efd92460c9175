#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace halftune {

using TokenId = std::int32_t;

struct Encoding {
  std::vector<TokenId> ids;
  // For each token, how many bytes of the text it and those before it cover. Never falls.
  std::vector<std::size_t> ends;
};

// The tokens that a model's files name. An absent one has no id and an empty text.
struct SpecialToken {
  std::optional<TokenId> id;
  std::string text;
};

// A language model's tokenizer. Gives transformers' ids. Copies are cheap, and threads may share one.
class Tokenizer {
 public:
  // From a transformers folder's tokenizer.json, or else its tokenizer.model. Throws InputError, which names
  // any component that is not known.
  explicit Tokenizer(const fs::path& folder);

  // Adds no token of its own. Special tokens in the text count as such. Bytes that are not UTF-8 count as
  // U+FFFD.
  Encoding encode(std::string_view text) const;

  // With special tokens spelled out, and U+FFFD for bytes that are not UTF-8. Unknown ids give nothing.
  std::string decode(std::span<const TokenId> ids) const;

  // What one token stands for in the middle of a text. It may be part of a character.
  std::string bytes_of_token(TokenId id) const;

  // What transformers puts before a plain text: the beginning token, or nothing.
  const std::vector<TokenId>& opening() const;
  const SpecialToken& beginning() const;
  const SpecialToken& ending() const;

  // The id of an added token with exactly this text.
  std::optional<TokenId> added_token(std::string_view text) const;

  // One more than the largest id.
  std::int64_t size() const;

 private:
  struct Rules;
  std::shared_ptr<const Rules> rules_;
};

}  // namespace halftune
