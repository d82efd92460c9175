#pragma once

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "text/bpe_lists.h"
#include "text/merge_table.h"
#include "text/vocabulary.h"

namespace halftune {

// The "model" of a tokenizer.json: a vocabulary, and the merges that make a word into its tokens.
class BpeModel {
 public:
  BpeModel(const nlohmann::json& part, const BpeLists& lists);

  const Vocabulary& vocabulary() const { return vocabulary_; }

  std::vector<BpeSymbol> tokens_of(std::string_view word) const;

  // The size of a start of the word that no token reaches out of. The SentencePiece kind makes a whole
  // document one word, which is far quicker to merge in such parts.
  std::size_t independent_start(std::string_view word) const;

 private:
  bool append_bytes(std::string_view character, std::size_t at, std::vector<BpeSymbol>& symbols) const;

  Vocabulary vocabulary_;
  MergeTable merges_;
  std::array<std::optional<TokenId>, 256> fallback_ids_;
  std::optional<TokenId> unknown_id_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
  bool spaces_begin_tokens_ = false;
};

}  // namespace halftune
