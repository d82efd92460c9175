#pragma once

#include <ATen/core/Tensor.h>

#include "base/choices.h"

namespace halftune {

// The forward noise process that all three families share.
class NoiseSchedule {
 public:
  static constexpr std::int64_t length = 1000;

  NoiseSchedule(Prediction prediction, bool zero_terminal_snr);

  at::Tensor noisy(const at::Tensor& clean, const at::Tensor& noise, std::int64_t timestep) const;
  at::Tensor target(const at::Tensor& clean, const at::Tensor& noise, std::int64_t timestep) const;

  // Min-SNR. A gamma of 0 weighs all timesteps alike.
  double loss_weight(std::int64_t timestep, double gamma) const;

  // Samplers work on clean + sigma * noise. Timesteps between whole ones are interpolated.
  double sigma(double timestep) const;
  double timestep_of(double sigma) const;
  at::Tensor denoised(const at::Tensor& sample, const at::Tensor& prediction, double sigma) const;

 private:
  Prediction prediction_;
  std::vector<double> signal_;  // cumulative alpha
  std::vector<double> sigmas_;
};

}  // namespace halftune
