#pragma once

#include <nlohmann/json_fwd.hpp>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/merge_table.h"
#include "text/tokenizer.h"

namespace halftune {

// The "model" of a tokenizer.json: a vocabulary, and the merges that make a word into its tokens.
class BpeModel {
 public:
  explicit BpeModel(const nlohmann::json& part);
  BpeModel(const BpeModel&) = delete;
  BpeModel& operator=(const BpeModel&) = delete;

  std::vector<BpeSymbol> tokens_of(std::string_view word) const;

  std::optional<TokenId> id_of(std::string_view token) const;
  std::string_view token_of(TokenId id) const;  // Empty for an unknown id.
  TokenId count() const { return static_cast<TokenId>(ids_.size()); }
  TokenId end_of_ids() const { return static_cast<TokenId>(tokens_.size()); }

 private:
  void read_vocabulary(const nlohmann::json& vocabulary);
  void read_merges(const nlohmann::json& list);
  TokenId required_id(std::string_view token) const;
  bool append_bytes(std::string_view character, std::size_t at, std::vector<BpeSymbol>& symbols) const;

  std::string spellings_;  // The next two point into it.
  std::unordered_map<std::string_view, TokenId> ids_;
  std::vector<std::string_view> tokens_;
  MergeTable merges_;
  std::array<std::optional<TokenId>, 256> fallback_ids_;
  std::optional<TokenId> unknown_id_;
  bool fuses_unknown_;
  bool prefers_whole_words_;
};

}  // namespace halftune
