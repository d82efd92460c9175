#include "tasks/images/objective.h"

#include <ATen/ATen.h>

#include <cmath>

#include "base/seeds.h"
#include "device/transfer.h"
#include "nn/noise.h"

namespace halftune {

std::int64_t Objective::random_timestep(std::uint64_t seed) const {
  const auto count = static_cast<std::uint64_t>(train_.max_timestep - train_.min_timestep);
  return train_.min_timestep + static_cast<std::int64_t>(Random(seed).below(count));
}

std::int64_t Objective::spaced_timestep(std::int64_t index, std::int64_t count) const {
  return train_.min_timestep + (train_.max_timestep - train_.min_timestep) * (2 * index + 1) / (2 * count);
}

Denoising Objective::problem(const at::Tensor& latents, std::int64_t timestep, std::uint64_t noise_seed,
                             std::uint64_t offset_seed) const {
  at::Tensor noise = normal_noise(latents.sizes(), noise_seed);
  if (train_.noise_offset > 0)
    noise += train_.noise_offset * normal_noise({1, latents.size(1), 1, 1}, offset_seed);
  return {timestep, schedule_.noisy(latents, noise, timestep), schedule_.target(latents, noise, timestep)};
}

double Objective::huber_threshold(std::int64_t timestep) const {
  const auto time = static_cast<double>(timestep);
  switch (train_.huber_schedule) {
    case HuberSchedule::snr:
      return train_.huber_c + (1 - train_.huber_c) / std::pow(1 + schedule_.sigma(time), 2);
    case HuberSchedule::exponential:
      return std::pow(train_.huber_c, time / NoiseSchedule::length);
    case HuberSchedule::constant:
      break;
  }
  return train_.huber_c;
}

DenoisingLoss Objective::loss(const at::Tensor& prediction, const std::vector<Denoising>& problems) const {
  std::vector<at::Tensor> targets;
  std::vector<at::Tensor> masks;
  std::vector<double> thresholds;
  std::vector<double> weights;
  for (const Denoising& problem : problems) {
    targets.push_back(problem.target);
    masks.push_back(problem.mask.defined() ? problem.mask : at::ones_like(problem.target.narrow(1, 0, 1)));
    thresholds.push_back(huber_threshold(problem.timestep));
    weights.push_back(schedule_.loss_weight(problem.timestep, train_.min_snr_gamma));
  }
  const auto on_device = [&](const at::Tensor& tensor) {
    return uploaded(tensor.to(prediction.scalar_type()), prediction.device());
  };
  at::Tensor each = (prediction - on_device(at::cat(targets))).square();
  if (train_.loss != LossKind::mse) {
    const at::Tensor threshold = on_device(at::tensor(thresholds)).view({-1, 1, 1, 1});
    each = 2 * ((each + threshold.square()).sqrt() - threshold);
    if (train_.loss == LossKind::huber) each = each * threshold;
  }
  const at::Tensor mask = on_device(at::cat(masks));
  const at::Tensor masked = (each * mask).mean({1, 2, 3});
  return {masked * on_device(at::tensor(weights)), masked.detach() / mask.mean({1, 2, 3}).clamp_min(1e-12)};
}

}  // namespace halftune
