#include "text/unigram_model.h"

#include <algorithm>

#include "text/tokenizer_parts.h"
#include "text/unicode.h"

namespace halftune {
namespace {

BpeLists scored_tokens(const nlohmann::json& part) {
  BpeLists lists;
  for (const nlohmann::json& entry : part.at("vocab")) {
    lists.add_token(entry.at(0).get_ref<const std::string&>(), lists.tokens.size());
  }
  return lists;
}

}  // namespace

UnigramModel::UnigramModel(const nlohmann::json& part) : vocabulary_(scored_tokens(part)) {
  if (member_or(part, "byte_fallback", false)) throw UnsupportedPart("Unigram option", "byte_fallback");
  for (TokenId id = 0; const nlohmann::json& entry : part.at("vocab")) {
    scores_.push_back(entry.at(1).get<double>());
    longest_token_ = std::max(longest_token_, vocabulary_.token_of(id++).size());
  }
  const nlohmann::json& unknown = member_or_null(part, "unk_id");
  if (!unknown.is_number_unsigned() || unknown >= scores_.size()) throw InputError("has no unknown token");
  unknown_id_ = unknown.get<TokenId>();
  constexpr double sentencepiece_penalty = 10;
  unknown_score_ = std::ranges::min(scores_) - sentencepiece_penalty;
}

std::vector<BpeSymbol> UnigramModel::tokens_of(std::string_view word) const {
  struct LastToken {
    double sum = 0;
    std::size_t begin = 0;
    std::optional<TokenId> id;
  };
  std::vector<LastToken> best(word.size() + 1);  // for each start of the word
  for (std::size_t at = 0; at < word.size();) {
    const auto offer = [&](std::size_t size, TokenId id, double score) {
      LastToken& last = best[at + size];
      if (const double sum = best[at].sum + score; !last.id || sum > last.sum) last = {sum, at, id};
    };
    const std::size_t character = first_character(word.substr(at)).size;
    for (std::size_t size = character; size <= std::min(longest_token_, word.size() - at); ++size) {
      if (const auto id = vocabulary_.id_of(word.substr(at, size))) offer(size, *id, scores_[*id]);
    }
    if (!vocabulary_.id_of(word.substr(at, character))) offer(character, unknown_id_, unknown_score_);
    at += character;
  }
  std::vector<BpeSymbol> symbols;
  for (std::size_t end = word.size(); end > 0; end = best[end].begin) {
    const TokenId id = best[end].id.value_or(unknown_id_);
    // A run of unknown characters is one token.
    if (id != unknown_id_ || symbols.empty() || symbols.back().id != id) symbols.push_back({id, end});
  }
  std::ranges::reverse(symbols);
  return symbols;
}

}  // namespace halftune
