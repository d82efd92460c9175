#pragma once

#include "app/gpu_check/random_task.h"

namespace halftune {

// Finer than readable_bytes, since a limit may be 6.25 GiB.
std::string fine_bytes(std::int64_t bytes);

// Takes so many steps as a run does, each but the last with the next one queued behind it.
std::vector<StepEvent> take_steps(Stepper& stepper, std::int64_t count);

// After so many, each shape has been tried and recorded.
inline std::int64_t warm_up_steps(const RandomTask& task) { return 2 * task.buckets(); }

// Of steps and memory from its making on. On a CPU, the figures of memory are 0.
class Meter {
 public:
  explicit Meter(at::Device device);

  std::int64_t peak_tensors() const;
  std::int64_t peak_reserved() const;
  // The median of that many steps, after a few that are not counted. Throws RunError if the last is skipped.
  double seconds_a_step(RandomTask& task, const StepOptions& options, int steps) const;
  // The seconds, and both peaks.
  std::string figures(double seconds) const;

 private:
  at::Device device_;
};

}  // namespace halftune
