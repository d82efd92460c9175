#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "parts/noise_process.h"

namespace halftune {
namespace {

// Of the log-odds of sigma, which a shift only moves.
std::pair<double, double> mean_and_deviation(TimestepRange range, std::int64_t side) {
  const auto process = make_flow({.training_shift = {0.5, 1.15}}, 2);
  std::vector<double> sigmas(20'000);
  for (std::uint64_t seed = 0; seed < sigmas.size(); ++seed)
    sigmas[seed] = process->random_timestep(range, {1, 16, side, side}, seed) / 1000;
  const at::Tensor odds = at::tensor(sigmas, at::kDouble).logit();
  return {odds.mean().item<double>(), odds.std().item<double>()};
}

TEST(FlowMatching, TimestepsAreLogitNormalAndShiftedByTheImagesSize) {
  EXPECT_NEAR(mean_and_deviation({}, 32).first, 0.5, 0.03);
  EXPECT_NEAR(mean_and_deviation({}, 128).first, 1.15, 0.03);
  EXPECT_NEAR(mean_and_deviation({}, 128).second, 1, 0.03);
}

TEST(FlowMatching, SettingsReplaceTheShiftAndTheDistribution) {
  const auto [mean, deviation] = mean_and_deviation({.sampling = TimestepSampling::uniform, .shift = 3}, 128);
  EXPECT_NEAR(mean, std::log(3), 0.04);
  // That of the logistic distribution.
  EXPECT_NEAR(deviation, 1.814, 0.04);

  const auto process = make_flow({}, 1);
  for (std::uint64_t seed = 0; seed < 200; ++seed)
    EXPECT_NEAR(process->random_timestep({600, 700}, {1, 1, 8, 8}, seed), 650, 50);
}

TEST(FlowMatching, TheTargetLeadsFromNoiseToTheImage) {
  const auto process = make_flow({.shift = FlowShift::of(3), .terminal = 0.02}, 1);
  const at::Tensor clean = at::linspace(-1, 1, 16).view({1, 1, 4, 4});
  for (const std::int64_t steps : {1, 5}) {
    const at::Tensor drawn = process->sample(
        {Sampler::euler, steps, 1}, clean.sizes(), [&](const at::Tensor& noisy, double timestep, double) {
          const at::Tensor noise = clean + (noisy - clean) * 1000 / timestep;
          EXPECT_TRUE(at::allclose(process->noisy(clean, noise, timestep), noisy, 1e-4, 1e-5));
          return process->target(clean, noise, timestep);
        });
    EXPECT_TRUE(at::allclose(drawn, clean, 1e-4, 1e-5));
  }
}

}  // namespace
}  // namespace halftune
