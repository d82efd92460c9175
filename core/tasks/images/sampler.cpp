#include "tasks/images/sampler.h"

#include <cmath>

#include "nn/noise.h"

namespace halftune {
namespace {

struct NoiseLevel {
  double sigma = 0;
  double timestep = 0;
};

// Falling, and ending with a sigma of 0.
std::vector<NoiseLevel> noise_levels(Sampler sampler, const NoiseSchedule& schedule, std::int64_t steps) {
  constexpr double karras_power = 7;
  constexpr double last = NoiseSchedule::length - 1;
  std::vector<NoiseLevel> levels;
  for (std::int64_t step = 0; step < steps; ++step) {
    const double done = static_cast<double>(step) / static_cast<double>(std::max<std::int64_t>(steps - 1, 1));
    if (sampler == Sampler::dpmpp_2m_karras) {
      const double root = std::lerp(std::pow(schedule.sigma(last), 1 / karras_power),
                                    std::pow(schedule.sigma(0), 1 / karras_power), done);
      const double sigma = std::pow(root, karras_power);
      levels.push_back({sigma, std::round(schedule.timestep_of(sigma))});
    } else {
      levels.push_back({schedule.sigma(last * (1 - done)), last * (1 - done)});
    }
  }
  levels.emplace_back();
  return levels;
}

}  // namespace

at::Tensor run_sampler(Sampler sampler, const NoiseSchedule& schedule, std::int64_t steps,
                       at::IntArrayRef shape, std::uint64_t seed, const Predictor& predict) {
  const std::vector<NoiseLevel> levels = noise_levels(sampler, schedule, steps);
  const at::Generator generator = seeded_generator(seed);
  const auto fresh_noise = [&] { return at::randn(shape, generator, at::kFloat); };
  const bool multistep = sampler == Sampler::dpmpp_2m_karras;

  at::Tensor sample = fresh_noise() * (multistep ? std::hypot(levels[0].sigma, 1.0) : levels[0].sigma);
  at::Tensor earlier_clean;
  for (std::int64_t step = 0; step < steps; ++step) {
    const double sigma = levels[step].sigma;
    const double next = levels[step + 1].sigma;
    const at::Tensor clean =
        schedule.denoised(sample, predict(sample / std::hypot(sigma, 1.0), levels[step].timestep), sigma);

    at::Tensor goal = clean;
    if (multistep && step > 0 && next > 0) {
      const double stride_ratio = std::log(sigma / next) / std::log(levels[step - 1].sigma / sigma);
      goal = clean + stride_ratio / 2 * (clean - earlier_clean);
    }
    // The ancestral sampler removes more noise than it must, and puts fresh noise in its place.
    const double kept = sampler == Sampler::euler_a ? next * next / sigma : next;
    sample = goal + kept / sigma * (sample - goal);
    if (kept < next) sample = sample + std::sqrt(next * next - kept * kept) * fresh_noise();
    earlier_clean = clean;
  }
  return sample;
}

}  // namespace halftune
