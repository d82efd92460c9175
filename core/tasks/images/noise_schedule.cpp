#include "tasks/images/noise_schedule.h"

#include <ATen/ATen.h>

#include <cmath>

namespace halftune {

NoiseSchedule::NoiseSchedule(Prediction prediction, bool zero_terminal_snr) : prediction_(prediction) {
  double product = 1;
  for (std::int64_t timestep = 0; timestep < length; ++timestep) {
    const double root =
        std::lerp(std::sqrt(0.00085), std::sqrt(0.012), static_cast<double>(timestep) / (length - 1));
    signal_.push_back(product *= 1 - root * root);
  }
  if (zero_terminal_snr) {
    const double first = std::sqrt(signal_.front());
    const double last = std::sqrt(signal_.back());
    for (double& signal : signal_) signal = std::pow((std::sqrt(signal) - last) * first / (first - last), 2);
  }
  for (const double exact : signal_) {
    // No signal at all would be an infinite sigma.
    const double signal = exact > 0 ? exact : 0x1p-24;
    sigmas_.push_back(std::sqrt((1 - signal) / signal));
  }
}

at::Tensor NoiseSchedule::noisy(const at::Tensor& clean, const at::Tensor& noise,
                                std::int64_t timestep) const {
  const double signal = signal_.at(timestep);
  return std::sqrt(signal) * clean + std::sqrt(1 - signal) * noise;
}

at::Tensor NoiseSchedule::target(const at::Tensor& clean, const at::Tensor& noise,
                                 std::int64_t timestep) const {
  const double signal = signal_.at(timestep);
  return prediction_ == Prediction::epsilon ? noise
                                            : std::sqrt(signal) * noise - std::sqrt(1 - signal) * clean;
}

double NoiseSchedule::loss_weight(std::int64_t timestep, double gamma) const {
  if (gamma == 0) return 1;
  const double ratio = signal_.at(timestep) / (1 - signal_.at(timestep));
  if (prediction_ == Prediction::v) return std::min(ratio, gamma) / (ratio + 1);
  return ratio <= gamma ? 1 : gamma / ratio;
}

double NoiseSchedule::sigma(double timestep) const {
  const auto below = std::min(static_cast<std::int64_t>(timestep), length - 2);
  return std::lerp(sigmas_.at(below), sigmas_.at(below + 1), timestep - static_cast<double>(below));
}

double NoiseSchedule::timestep_of(double sigma) const {
  const auto above = std::upper_bound(sigmas_.begin() + 1, sigmas_.end() - 1, sigma);
  const double fraction = std::log(sigma / above[-1]) / std::log(above[0] / above[-1]);
  return static_cast<double>(above - sigmas_.begin() - 1) + std::clamp(fraction, 0.0, 1.0);
}

at::Tensor NoiseSchedule::denoised(const at::Tensor& sample, const at::Tensor& prediction,
                                   double sigma) const {
  if (prediction_ == Prediction::epsilon) return sample - sigma * prediction;
  const double variance = sigma * sigma + 1;
  return sample / variance - sigma / std::sqrt(variance) * prediction;
}

}  // namespace halftune
