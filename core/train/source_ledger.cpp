#include "train/source_ledger.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

namespace halftune {
namespace {

constexpr std::size_t looks_kept = 16;
constexpr std::size_t fewest_looks_to_fit = 30;
constexpr double least_ratio_to_stand_out = 1.5;
constexpr double deviations_to_stand_out = 3;
constexpr double deviation_per_median_distance = 1.4826;  // of a normal distribution

// Of the logarithms of the losses, from a cubic in the timestep.
at::Tensor curve_residuals(const std::vector<double>& timesteps, const std::vector<double>& losses) {
  const at::Tensor raw = at::tensor(timesteps);
  const at::Tensor powers = at::vander((raw - raw.mean()) / raw.std().clamp_min(1), 4);
  const at::Tensor logarithms = at::tensor(losses).log();
  const at::Tensor normal = powers.t().mm(powers) + 1e-6 * at::eye(4, at::kDouble);
  return logarithms - powers.mv(at::linalg_solve(normal, powers.t().mv(logarithms)));
}

}  // namespace

void SourceLedger::add(const std::string& source, ExampleLoss look) {
  if (!std::isfinite(look.loss) || look.loss <= 0) return;
  std::deque<ExampleLoss>& looks = looks_[source];
  looks.push_back(look);
  if (looks.size() > looks_kept) looks.pop_front();
}

std::vector<SourceLoss> SourceLedger::losses() const {
  std::vector<SourceLoss> sources;
  std::vector<double> timesteps;
  std::vector<double> all;
  std::vector<std::int64_t> counts;
  for (const auto& [path, looks] : looks_) {
    SourceLoss& source = sources.emplace_back(SourceLoss{path, std::ssize(looks)});
    counts.push_back(source.looks);
    for (const ExampleLoss& look : looks) {
      timesteps.push_back(look.timestep);
      all.push_back(look.loss);
      source.loss += look.loss / static_cast<double>(source.looks);
    }
  }
  if (all.size() < fewest_looks_to_fit) return {};

  std::vector<double> means;
  double scatter = 0;
  for (const at::Tensor& own : curve_residuals(timesteps, all).split_with_sizes(counts)) {
    means.push_back(own.mean().item<double>());
    scatter += (own - means.back()).square().sum().item<double>();
  }
  const double luck =
      std::sqrt(scatter / static_cast<double>(std::max<std::size_t>(all.size() - sources.size(), 1)));
  const auto typical = at::tensor(means).median().item<double>();
  const double spread =
      deviation_per_median_distance * (at::tensor(means) - typical).abs().median().item<double>();
  for (auto mean = means.begin(); SourceLoss & source : sources) {
    const double excess = *mean++ - typical;
    source.relative = std::exp(excess);
    source.stands_out = source.looks > 1 && source.relative >= least_ratio_to_stand_out &&
                        excess > deviations_to_stand_out * std::max(spread, luck / std::sqrt(source.looks));
  }
  std::ranges::stable_sort(sources, std::greater(), &SourceLoss::relative);
  return sources;
}

}  // namespace halftune
