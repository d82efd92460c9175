#pragma once

#include <stop_token>
#include <string_view>
#include <vector>

#include "data/text/corpus.h"

namespace halftune {

// Cuts documents into examples. The prefix and what a chunk repeats of the one before are never trained.
class Chunker {
 public:
  // Throws InputError if the source's prefix and overlap leave no room.
  Chunker(const TextSource& source, std::int64_t sequence_length, const Tokenizer& tokenizer);

  // Their lines count from 0. Throws Interrupted.
  std::vector<TextExample> cut(std::string_view document, const std::stop_token& stop) const;

 private:
  bool splits_character(const std::vector<TokenId>& ids, std::size_t at) const;
  std::size_t end_of_chunk(const std::vector<TokenId>& ids, std::size_t start, std::size_t fresh) const;
  std::size_t start_of_chunk(const std::vector<TokenId>& ids, std::size_t fresh) const;

  Tokenizer tokenizer_;
  std::string prefix_;
  std::vector<TokenId> head_;  // the opening and the prefix
  std::optional<TokenId> ending_;
  std::size_t overlap_;
  std::size_t room_ = 0;  // after the head
};

}  // namespace halftune
