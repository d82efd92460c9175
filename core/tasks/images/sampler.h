#pragma once

#include <ATen/core/Generator.h>

#include <functional>

#include "tasks/images/noise_schedule.h"

namespace halftune {

// The model's prediction for latents of unit variance.
using Predictor = std::function<at::Tensor(const at::Tensor& latents, double timestep)>;

// Turns seeded noise into clean latents. Everything here is fp32 on the CPU.
at::Tensor run_sampler(Sampler sampler, const NoiseSchedule& schedule, std::int64_t steps,
                       at::IntArrayRef shape, std::uint64_t seed, const Predictor& predict);

}  // namespace halftune
