#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "base/choices.h"
#include "formats/flow_schedule.h"

// How noise is added to latents and taken off again. Tensors are fp32, and a sampler's are on the CPU.
// Timesteps run from 0, which is nearly clean, to 1000.
namespace halftune {

struct TimestepRange {
  std::int64_t first = 0;
  std::int64_t end = 1000;
  // How flow matching draws from it.
  TimestepSampling sampling = TimestepSampling::logit_normal;
  std::optional<double> shift;  // unset: the schedule's
};

struct Sampling {
  Sampler sampler = Sampler::euler;
  std::int64_t steps = 0;
  std::uint64_t seed = 0;
};

using Predictor = std::function<at::Tensor(const at::Tensor& noisy, double timestep, double next_timestep)>;

class NoiseProcess {
 public:
  virtual ~NoiseProcess() = default;

  // For latents of that shape, since larger ones may need more noise.
  virtual double random_timestep(TimestepRange range, at::IntArrayRef shape, std::uint64_t seed) const = 0;
  // The middle of one of `count` parts of the range.
  virtual double spaced_timestep(TimestepRange range, std::int64_t index, std::int64_t count) const = 0;

  virtual at::Tensor noisy(const at::Tensor& clean, const at::Tensor& noise, double timestep) const = 0;
  virtual at::Tensor target(const at::Tensor& clean, const at::Tensor& noise, double timestep) const = 0;

  // Min-SNR. A gamma of 0 weighs all timesteps alike.
  virtual double loss_weight(double timestep, double gamma) const = 0;
  // How much noise there is for each unit of signal.
  virtual double sigma(double timestep) const = 0;

  // Turns seeded noise into clean latents.
  virtual at::Tensor sample(const Sampling& sampling, at::IntArrayRef shape,
                            const Predictor& predict) const = 0;
};

// DDPM with the scaled linear schedule. It trains on whole timesteps.
std::shared_ptr<const NoiseProcess> make_ddpm(Prediction prediction, bool zero_terminal_snr);

// Rectified flow: latents are (1 - sigma) * clean + sigma * noise at the timestep 1000 * sigma, and the
// target is noise - clean. A token is a square of `patch` latents a side.
std::shared_ptr<const NoiseProcess> make_flow(FlowSchedule schedule, std::int64_t patch);

}  // namespace halftune
