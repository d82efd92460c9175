#pragma once

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <bitset>
#include <optional>
#include <string_view>
#include <vector>

#include "text/word_model.h"

namespace halftune {

// Makes a word into its tokens by merging pairs.
class BpeModel final : public WordModel {
 public:
  BpeModel(const nlohmann::json& part, const BpeLists& lists);

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::vector<BpeSymbol> tokens_of(std::string_view word) const override;
  // The SentencePiece kind makes a whole document one word, which is far quicker to merge in parts.
  std::size_t independent_start(std::string_view word) const override;

 private:
  bool append_bytes(std::string_view character, std::size_t at, std::vector<BpeSymbol>& symbols) const;

  Vocabulary vocabulary_;
  MergeTable merges_;
  std::array<std::optional<TokenId>, 256> fallback_ids_;
  std::optional<TokenId> unknown_id_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
  std::bitset<256> ends_before_spaces_;  // the bytes that no token has right before a run of space marks
};

}  // namespace halftune
