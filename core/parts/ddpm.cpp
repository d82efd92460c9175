#include <ATen/ATen.h>

#include <cmath>

#include "base/seeds.h"
#include "nn/noise.h"
#include "parts/noise_process.h"

namespace halftune {
namespace {

class Ddpm final : public NoiseProcess {
 public:
  Ddpm(Prediction prediction, bool zero_terminal_snr);

  double random_timestep(TimestepRange range, at::IntArrayRef /*shape*/, std::uint64_t seed) const override {
    const auto count = static_cast<std::uint64_t>(range.end - range.first);
    return static_cast<double>(range.first) + static_cast<double>(Random(seed).below(count));
  }

  double spaced_timestep(TimestepRange range, std::int64_t index, std::int64_t count) const override {
    const std::int64_t whole = range.first + (range.end - range.first) * (2 * index + 1) / (2 * count);
    return static_cast<double>(whole);
  }

  at::Tensor noisy(const at::Tensor& clean, const at::Tensor& noise, double timestep) const override {
    return std::sqrt(signal(timestep)) * clean + std::sqrt(1 - signal(timestep)) * noise;
  }

  at::Tensor target(const at::Tensor& clean, const at::Tensor& noise, double timestep) const override {
    if (prediction_ == Prediction::epsilon) return noise;
    return std::sqrt(signal(timestep)) * noise - std::sqrt(1 - signal(timestep)) * clean;
  }

  double loss_weight(double timestep, double gamma) const override {
    if (gamma == 0) return 1;
    const double ratio = signal(timestep) / (1 - signal(timestep));
    if (prediction_ == Prediction::v) return std::min(ratio, gamma) / (ratio + 1);
    return ratio <= gamma ? 1 : gamma / ratio;
  }

  double sigma(double timestep) const override {
    const auto below = std::min(static_cast<std::int64_t>(timestep), length - 2);
    return std::lerp(sigmas_.at(below), sigmas_.at(below + 1), timestep - static_cast<double>(below));
  }

  at::Tensor sample(const Sampling& sampling, at::IntArrayRef shape, const Predictor& predict) const override;

 private:
  static constexpr std::int64_t length = TimestepRange().end;

  struct Level {
    double sigma = 0;
    double timestep = 0;
  };

  double signal(double timestep) const { return signal_.at(static_cast<std::size_t>(timestep)); }
  double timestep_of(double level) const;
  // Falling, and ending with a sigma of 0.
  std::vector<Level> levels_of(const Sampling& sampling) const;
  at::Tensor denoised(const at::Tensor& latents, const at::Tensor& prediction, double level) const;

  Prediction prediction_;
  std::vector<double> signal_;  // cumulative alpha
  std::vector<double> sigmas_;
};

Ddpm::Ddpm(Prediction prediction, bool zero_terminal_snr) : prediction_(prediction) {
  double product = 1;
  for (std::int64_t timestep = 0; timestep < length; ++timestep) {
    const double root =
        std::lerp(std::sqrt(0.00085), std::sqrt(0.012), static_cast<double>(timestep) / (length - 1));
    signal_.push_back(product *= 1 - root * root);
  }
  if (zero_terminal_snr) {
    const double first = std::sqrt(signal_.front());
    const double last = std::sqrt(signal_.back());
    for (double& share : signal_) share = std::pow((std::sqrt(share) - last) * first / (first - last), 2);
  }
  for (const double exact : signal_) {
    // No signal at all would be an infinite sigma.
    const double share = exact > 0 ? exact : 0x1p-24;
    sigmas_.push_back(std::sqrt((1 - share) / share));
  }
}

double Ddpm::timestep_of(double level) const {
  const auto above = std::upper_bound(sigmas_.begin() + 1, sigmas_.end() - 1, level);
  const double fraction = std::log(level / above[-1]) / std::log(above[0] / above[-1]);
  return static_cast<double>(above - sigmas_.begin() - 1) + std::clamp(fraction, 0.0, 1.0);
}

std::vector<Ddpm::Level> Ddpm::levels_of(const Sampling& sampling) const {
  constexpr double karras_power = 7;
  constexpr double last = length - 1;
  std::vector<Level> levels;
  for (std::int64_t step = 0; step < sampling.steps; ++step) {
    const double done =
        static_cast<double>(step) / static_cast<double>(std::max<std::int64_t>(sampling.steps - 1, 1));
    if (sampling.sampler == Sampler::dpmpp_2m_karras) {
      const double root =
          std::lerp(std::pow(sigma(last), 1 / karras_power), std::pow(sigma(0), 1 / karras_power), done);
      const double level = std::pow(root, karras_power);
      levels.push_back({level, std::round(timestep_of(level))});
    } else {
      levels.push_back({sigma(last * (1 - done)), last * (1 - done)});
    }
  }
  levels.emplace_back();
  return levels;
}

at::Tensor Ddpm::denoised(const at::Tensor& latents, const at::Tensor& prediction, double level) const {
  if (prediction_ == Prediction::epsilon) return latents - level * prediction;
  const double variance = level * level + 1;
  return latents / variance - level / std::sqrt(variance) * prediction;
}

// The samplers work on clean + sigma * noise, and the model on latents of unit variance.
at::Tensor Ddpm::sample(const Sampling& sampling, at::IntArrayRef shape, const Predictor& predict) const {
  const std::vector<Level> levels = levels_of(sampling);
  const at::Generator generator = seeded_generator(sampling.seed);
  const auto fresh_noise = [&] { return at::randn(shape, generator, at::kFloat); };
  const bool multistep = sampling.sampler == Sampler::dpmpp_2m_karras;

  at::Tensor latents = fresh_noise() * (multistep ? std::hypot(levels[0].sigma, 1.0) : levels[0].sigma);
  at::Tensor earlier_clean;
  for (std::int64_t step = 0; step < sampling.steps; ++step) {
    const double level = levels[step].sigma;
    const double next = levels[step + 1].sigma;
    const at::Tensor clean = denoised(
        latents, predict(latents / std::hypot(level, 1.0), levels[step].timestep, levels[step + 1].timestep),
        level);

    at::Tensor goal = clean;
    if (multistep && step > 0 && next > 0) {
      const double stride_ratio = std::log(level / next) / std::log(levels[step - 1].sigma / level);
      goal = clean + stride_ratio / 2 * (clean - earlier_clean);
    }
    // The ancestral sampler removes more noise than it must, and puts fresh noise in its place.
    const double kept = sampling.sampler == Sampler::euler_a ? next * next / level : next;
    latents = goal + kept / level * (latents - goal);
    if (kept < next) latents = latents + std::sqrt(next * next - kept * kept) * fresh_noise();
    earlier_clean = clean;
  }
  return latents;
}

}  // namespace

std::shared_ptr<const NoiseProcess> make_ddpm(Prediction prediction, bool zero_terminal_snr) {
  return std::make_shared<Ddpm>(prediction, zero_terminal_snr);
}

}  // namespace halftune
