#include "data/held_out.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/seeds.h"

namespace halftune {
namespace {

// A chunk is known by its new tokens, whatever comes before them.
std::uint64_t held_out_lot(const TextExample& example) {
  std::uint64_t state = 0;
  for (std::size_t at = 0; at < example.ids.size(); ++at) {
    if (example.is_chat || example.trained[at])
      state = Random(state ^ static_cast<std::uint64_t>(example.ids[at])).next();
  }
  return state;
}

}  // namespace

void hold_out_share(Corpus& corpus, double share) {
  if (share <= 0) return;
  std::vector<std::uint64_t> lots(corpus.examples.size());
  std::ranges::transform(corpus.examples, lots.begin(), held_out_lot);
  for (std::size_t at = 1; at < lots.size(); ++at) {
    if (corpus.examples[at].shares_record) lots[at] = lots[at - 1];
  }
  const std::set<std::uint64_t> different(lots.begin(), lots.end());
  if (different.size() < 2) {
    corpus.warnings.emplace_back(
        "validation.share: nothing is held out, as there are no two different examples. Add more text, or "
        "set it to 0.");
    return;
  }
  const auto count = std::clamp<std::int64_t>(std::llround(share * static_cast<double>(different.size())), 1,
                                              std::ssize(different) - 1);
  const std::uint64_t first_trained = *std::next(different.begin(), count);
  std::vector<TextExample> all = std::exchange(corpus.examples, {});
  for (std::size_t at = 0; at < all.size(); ++at) {
    (lots[at] < first_trained ? corpus.held_out : corpus.examples).push_back(std::move(all[at]));
  }
}

}  // namespace halftune
