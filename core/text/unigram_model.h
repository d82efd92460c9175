#pragma once

#include <nlohmann/json_fwd.hpp>

#include "text/word_model.h"

namespace halftune {

// Cuts a word into the tokens whose scores have the highest sum.
class UnigramModel final : public WordModel {
 public:
  explicit UnigramModel(const nlohmann::json& part);

  const Vocabulary& vocabulary() const override { return vocabulary_; }
  std::vector<BpeSymbol> tokens_of(std::string_view word) const override;

 private:
  Vocabulary vocabulary_;
  std::vector<double> scores_;  // by id
  std::size_t longest_token_ = 0;
  TokenId unknown_id_ = 0;
  double unknown_score_ = 0;
};

}  // namespace halftune
