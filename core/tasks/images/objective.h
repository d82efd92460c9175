#pragma once

#include "project/settings.h"
#include "tasks/images/noise_schedule.h"

namespace halftune {

// One example's share of the denoising problem. Tensors are [1, channels, height, width], fp32 and on the
// CPU.
struct Denoising {
  std::int64_t timestep = 0;
  at::Tensor noisy;
  at::Tensor target;
  at::Tensor mask;  // of one channel; undefined: all trains
};

struct DenoisingLoss {
  at::Tensor weighted;  // [batch]: what training lowers
  at::Tensor errors;    // [batch]: the mean over what is not masked, with no weight for the timestep
};

// What the UNet is asked, and how its answer is judged. The formulas are kohya's.
class Objective {
 public:
  Objective(NoiseSchedule schedule, TrainSettings train)
      : schedule_(std::move(schedule)), train_(std::move(train)) {}

  std::int64_t random_timestep(std::uint64_t seed) const;

  // The middle of one of `count` equal parts of the timestep range.
  std::int64_t spaced_timestep(std::int64_t index, std::int64_t count) const;

  Denoising problem(const at::Tensor& latents, std::int64_t timestep, std::uint64_t noise_seed,
                    std::uint64_t offset_seed) const;

  DenoisingLoss loss(const at::Tensor& prediction, const std::vector<Denoising>& problems) const;

 private:
  double huber_threshold(std::int64_t timestep) const;

  NoiseSchedule schedule_;
  TrainSettings train_;
};

}  // namespace halftune
