#include "text/vocabulary.h"

#include <bit>
#include <functional>

#include "base/error.h"

namespace halftune {

Vocabulary::Vocabulary(const BpeLists& lists)
    : slots_(std::bit_ceil(2 * lists.tokens.size() + 1), free_slot),
      count_(static_cast<TokenId>(lists.tokens.size())) {
  constexpr std::uint64_t largest_id = 4'000'000;
  if (lists.tokens.empty()) throw InputError("has no vocabulary");
  for (const auto& [span, id] : lists.tokens) {
    const std::string_view token = span.in(lists.text);
    if (id > largest_id) throw InputError("its token \"", token, "\" has an id above ", largest_id);
    if (id >= spans_.size()) spans_.resize(id + 1);
    TokenId& slot = slots_[slot_of(token)];
    if (slot != free_slot) throw InputError("has the token \"", token, "\" twice");
    if (spans_[id].size() > 0) throw InputError("gives the id ", id, " to two tokens");
    slot = static_cast<TokenId>(id);
    spans_[id] = {spellings_.size(), spellings_.size() + token.size()};
    spellings_ += token;
  }
}

// The token's slot, or the free one that it would take.
std::size_t Vocabulary::slot_of(std::string_view token) const {
  for (std::size_t slot = std::hash<std::string_view>()(token);; ++slot) {
    slot &= slots_.size() - 1;
    if (slots_[slot] == free_slot || token_of(slots_[slot]) == token) return slot;
  }
}

std::optional<TokenId> Vocabulary::id_of(std::string_view token) const {
  const TokenId id = slots_[slot_of(token)];
  return id == free_slot ? std::nullopt : std::optional(id);
}

std::string_view Vocabulary::token_of(TokenId id) const {
  return id >= 0 && id < end_of_ids() ? spans_[static_cast<std::size_t>(id)].in(spellings_) : "";
}

}  // namespace halftune
