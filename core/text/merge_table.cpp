#include "text/merge_table.h"

#include <bit>
#include <functional>
#include <queue>
#include <utility>

namespace halftune {

MergeTable::MergeTable(std::vector<Merge> merges)
    : merges_(std::move(merges)), ranks_(std::bit_ceil(2 * merges_.size() + 1), no_rank) {
  for (std::uint32_t rank = 0; rank < merges_.size(); ++rank) {
    ranks_[slot_of(merges_[rank].left, merges_[rank].right)] = rank;
  }
}

// The pair's slot, or the free one that it would take.
std::size_t MergeTable::slot_of(std::int32_t left, std::int32_t right) const {
  constexpr std::uint64_t golden_ratio = 0x9E37'79B9'7F4A'7C15;
  const std::uint64_t pair = static_cast<std::uint64_t>(left) << 24U ^ static_cast<std::uint64_t>(right);
  for (std::size_t slot = pair * golden_ratio >> 40U;; ++slot) {
    slot &= ranks_.size() - 1;
    const std::uint32_t rank = ranks_[slot];
    if (rank == no_rank || (merges_[rank].left == left && merges_[rank].right == right)) return slot;
  }
}

// A word may be a whole document. A linked list and a heap keep this n log n.
void MergeTable::merge(std::vector<BpeSymbol>& symbols) const {
  const std::size_t none = symbols.size();
  if (none < 2) return;
  struct Link {
    std::size_t previous, next;
  };
  std::vector<Link> links(none);
  for (std::size_t at = 0; at < none; ++at) links[at] = {at == 0 ? none : at - 1, at + 1};

  const auto rank_with_next = [&](std::size_t at) {
    if (at == none || links[at].next == none) return no_rank;
    return ranks_[slot_of(symbols[at].id, symbols[links[at].next].id)];
  };
  using Candidate = std::pair<std::uint32_t, std::size_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](std::size_t at) {
    if (const std::uint32_t rank = rank_with_next(at); rank != no_rank) candidates.emplace(rank, at);
  };

  for (std::size_t at = 0; at < none; ++at) offer(at);
  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    if (rank_with_next(at) != rank) continue;  // An earlier merge took one of the two.
    Link& link = links[at];
    symbols[at] = {merges_[rank].merged, symbols[link.next].end};
    link.next = std::exchange(links[link.next].next, none);
    if (link.next != none) links[link.next].previous = at;
    offer(link.previous);
    offer(at);
  }

  std::size_t kept = 0;
  for (std::size_t at = 0; at != none; at = links[at].next) symbols[kept++] = symbols[at];
  symbols.resize(kept);
}

}  // namespace halftune
