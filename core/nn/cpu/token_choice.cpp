#include "nn/cpu/token_choice.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "nn/cpu/row_products.h"

namespace halftune {
namespace {

// Sorting a large vocabulary takes longer than a small model's step. So tokens fall into bins by the leading
// bits of their shares, and only a bin in which something is sought gets sorted.
class RankedTokens {
 public:
  RankedTokens(std::span<const float> logits, float peak, double temperature)
      : logits_(logits), shares_(logits.begin(), logits.end()), reached_(bin_of(0) + 1) {
    constexpr double steepest = std::numeric_limits<float>::max() / 2;
    exponentiate(shares_.data(), std::ssize(shares_), peak,
                 static_cast<float>(std::min(1 / temperature, steepest)));
    for (const float share : shares_) reached_[bin_of(share)] += share;
    std::partial_sum(reached_.begin(), reached_.end(), reached_.begin());
  }

  double total() const { return reached_.back(); }

  // With the sum of the shares up to it and its own.
  std::pair<std::int64_t, double> first_to_reach(double sum) const {
    const auto found = std::ranges::lower_bound(reached_, std::min(sum, total()));
    const auto bin = static_cast<std::size_t>(found - reached_.begin());
    std::vector<std::size_t> ids;
    for (std::size_t id = 0; id < shares_.size(); ++id) {
      if (bin_of(shares_[id]) == bin) ids.push_back(id);
    }
    std::ranges::stable_sort(ids, std::greater(), [&](std::size_t id) { return logits_[id]; });
    double reached = bin == 0 ? 0 : found[-1];
    for (const std::size_t id : ids) {
      reached += shares_[id];
      if (reached >= sum) return {id, reached};
    }
    return {ids.back(), reached};
  }

 private:
  // The peak's share, 1, is in the first.
  static std::size_t bin_of(float share) {
    return (std::bit_cast<std::uint32_t>(1.0F) - std::bit_cast<std::uint32_t>(std::min(share, 1.0F))) >> 16U;
  }

  std::span<const float> logits_;
  std::vector<float> shares_;
  std::vector<double> reached_;  // at the end of each bin
};

}  // namespace

std::int64_t choose_token(std::span<const float> logits, const TokenDraw& draw) {
  const float peak = peak_of(logits.data(), std::ssize(logits));
  if (std::isnan(peak)) return -1;
  if (draw.temperature == 0) return std::ranges::find(logits, peak) - logits.begin();
  const RankedTokens ranked(logits, peak, draw.temperature);
  const double kept =
      draw.top_p < 1 ? ranked.first_to_reach(ranked.total() * draw.top_p).second : ranked.total();
  return ranked.first_to_reach(kept * draw.chance).first;
}

}  // namespace halftune
