#include <ATen/ATen.h>

#include <numbers>

#include "base/seeds.h"
#include "nn/noise.h"
#include "parts/noise_process.h"

namespace halftune {
namespace {

constexpr auto flow_length = static_cast<double>(TimestepRange().end);

double shifted(double sigma, double shift) { return shift * sigma / (1 + (shift - 1) * sigma); }

double timestep_in(TimestepRange range, double share) {
  return std::lerp(static_cast<double>(range.first), static_cast<double>(range.end), share);
}

class FlowMatching final : public NoiseProcess {
 public:
  FlowMatching(FlowSchedule schedule, std::int64_t patch) : schedule_(std::move(schedule)), patch_(patch) {}

  double random_timestep(TimestepRange range, at::IntArrayRef shape, std::uint64_t seed) const override {
    Random random(seed);
    double share = random.uniform();
    if (range.sampling == TimestepSampling::logit_normal) {
      // Box and Muller's transform.
      const double normal =
          std::sqrt(-2 * std::log1p(-share)) * std::cos(2 * std::numbers::pi * random.uniform());
      share = 1 / (1 + std::exp(-normal));
    }
    const double shift = range.shift.value_or(std::exp(schedule_.training_shift.mu(tokens(shape))));
    return timestep_in(range, shifted(share, shift));
  }

  double spaced_timestep(TimestepRange range, std::int64_t index, std::int64_t count) const override {
    return timestep_in(range, (static_cast<double>(index) + 0.5) / static_cast<double>(count));
  }

  at::Tensor noisy(const at::Tensor& clean, const at::Tensor& noise, double timestep) const override {
    return at::lerp(clean, noise, timestep / flow_length);
  }
  at::Tensor target(const at::Tensor& clean, const at::Tensor& noise, double /*timestep*/) const override {
    return noise - clean;
  }
  double loss_weight(double /*timestep*/, double /*gamma*/) const override { return 1; }
  double sigma(double timestep) const override { return timestep / (flow_length - timestep); }

  // Euler's method.
  at::Tensor sample(const Sampling& sampling, at::IntArrayRef shape,
                    const Predictor& predict) const override {
    const std::vector<double> sigmas = sigmas_of(sampling.steps, tokens(shape));
    at::Tensor latents = at::randn(shape, seeded_generator(sampling.seed), at::kFloat);
    for (std::int64_t step = 0; step < sampling.steps; ++step) {
      const double level = sigmas[step];
      const double next = sigmas[step + 1];
      latents = latents + (next - level) * predict(latents, level * flow_length, next * flow_length);
    }
    return latents;
  }

 private:
  double tokens(at::IntArrayRef shape) const {
    return static_cast<double>(shape[2] * shape[3]) / static_cast<double>(patch_ * patch_);
  }

  // Falling, and ending with 0.
  std::vector<double> sigmas_of(std::int64_t steps, double token_count) const {
    const double mu = schedule_.own_mu != nullptr ? schedule_.own_mu(token_count, static_cast<double>(steps))
                                                  : schedule_.shift.mu(token_count);
    // Another number of steps is spread along the same curve.
    std::vector<double> curve = schedule_.sigmas.empty() ? std::vector{1.0} : schedule_.sigmas;
    curve.push_back(0);
    std::vector<double> sigmas;
    for (std::int64_t step = 0; step < steps; ++step) {
      const std::int64_t place = step * (std::ssize(curve) - 1);
      const std::int64_t before = place / steps;
      const double share = static_cast<double>(place % steps) / static_cast<double>(steps);
      sigmas.push_back(shifted(std::lerp(curve[before], curve[before + 1], share), std::exp(mu)));
    }
    if (schedule_.terminal > 0 && sigmas.back() < 1) {
      const double stretch = (1 - schedule_.terminal) / (1 - sigmas.back());
      for (double& level : sigmas) level = 1 - (1 - level) * stretch;
    }
    sigmas.push_back(0);
    return sigmas;
  }

  FlowSchedule schedule_;
  std::int64_t patch_;
};

}  // namespace

std::shared_ptr<const NoiseProcess> make_flow(FlowSchedule schedule, std::int64_t patch) {
  return std::make_shared<FlowMatching>(std::move(schedule), patch);
}

}  // namespace halftune
