#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace halftune {

// A token of a word, and where in the word it ends.
struct BpeSymbol {
  std::int32_t id = 0;
  std::size_t end = 0;
};

// The ranked merges of a byte-pair encoding.
class MergeTable {
 public:
  // Each merge ranks below those before it. Ids are not negative.
  struct Merge {
    std::int32_t left = 0, right = 0, merged = 0;
  };

  MergeTable() : MergeTable(std::vector<Merge>()) {}
  explicit MergeTable(std::vector<Merge> merges);

  // Merges the best-ranked pair, leftmost first, until none is left.
  void merge(std::vector<BpeSymbol>& symbols) const;

 private:
  static constexpr std::uint32_t no_rank = UINT32_MAX;
  std::size_t slot_of(std::int32_t left, std::int32_t right) const;

  std::vector<Merge> merges_;
  std::vector<std::uint32_t> ranks_;  // An open hash table, at most half full.
};

}  // namespace halftune
