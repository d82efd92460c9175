#include "data/held_out.h"

#include <algorithm>

#include "base/seeds.h"

namespace halftune {
namespace {

// From 0 to below 1. A chunk is known by its new tokens, whatever comes before them.
double held_out_lot(const TextExample& example, std::int64_t seed) {
  std::uint64_t state = derive_seed(seed, Purpose::held_out, 0);
  for (std::size_t at = 0; at < example.ids.size(); ++at) {
    if (example.is_chat || example.trained[at])
      state = Random(state ^ static_cast<std::uint64_t>(example.ids[at])).next();
  }
  return static_cast<double>(state >> 11U) * 0x1p-53;
}

}  // namespace

void hold_out_share(Corpus& corpus, double share, std::int64_t seed) {
  if (share <= 0) return;
  std::vector<double> lots;
  lots.reserve(corpus.examples.size());
  for (const TextExample& example : corpus.examples) lots.push_back(held_out_lot(example, seed));
  const auto [lowest, highest] = std::ranges::minmax(lots);
  if (lowest == highest) {
    corpus.warnings.emplace_back(
        "validation.share: nothing is held out, as there are no two different examples. Add more text, or "
        "set "
        "it to 0.");
    return;
  }
  std::vector<TextExample> all = std::exchange(corpus.examples, {});
  for (std::size_t at = 0; at < all.size(); ++at) {
    const bool is_held = lots[at] == lowest || (lots[at] < share && lots[at] != highest);
    (is_held ? corpus.held_out : corpus.examples).push_back(std::move(all[at]));
  }
}

}  // namespace halftune
