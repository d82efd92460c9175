#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "base/seeds.h"
#include "data/text/corpus.h"

namespace halftune {

// Best fit, the longest first. The seed decides among equal lengths and orders the rows, so it never changes
// how many there are.
std::vector<std::vector<std::size_t>> pack_rows(const std::vector<std::int64_t>& lengths, std::int64_t room,
                                                std::int64_t seed) {
  Random random(derive_seed(seed, Purpose::packing, 0));
  std::vector<std::size_t> items(lengths.size());
  std::iota(items.begin(), items.end(), 0);
  random.shuffle(items);
  std::ranges::stable_sort(items, std::greater(), [&](std::size_t item) { return lengths[item]; });

  std::vector<std::vector<std::size_t>> rows;
  std::multimap<std::int64_t, std::size_t> rows_by_space;
  for (const std::size_t item : items) {
    auto tightest = rows_by_space.lower_bound(lengths[item]);
    if (tightest == rows_by_space.end()) {
      tightest = rows_by_space.emplace(room, rows.size());
      rows.emplace_back();
    }
    auto row = rows_by_space.extract(tightest);
    rows[row.mapped()].push_back(item);
    row.key() -= lengths[item];
    rows_by_space.insert(std::move(row));
  }
  random.shuffle(rows);
  return rows;
}

}  // namespace halftune
