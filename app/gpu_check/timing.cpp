#include <ATen/DeviceAccelerator.h>

#include <iomanip>
#include <iostream>

#include "app/gpu_check/checks.h"
#include "app/gpu_check/random_task.h"
#include "nn/device.h"

namespace halftune {
namespace {

constexpr int warm_up_steps = 3;
constexpr int timed_steps = 9;

// Returns whether the last step was applied.
bool time_steps(const RandomTaskOptions& options) {
  if (options.device.is_cuda()) at::accelerator::resetPeakStats(options.device.index());
  Channel channel;
  RandomTask task(options);
  task.prepare(channel);
  Stepper stepper(task, task.step_options());
  std::vector<double> seconds;
  StepEvent event;
  for (int step = 0; step < warm_up_steps + timed_steps; ++step) {
    event = stepper.step(channel);
    if (step >= warm_up_steps) seconds.push_back(event.seconds);
  }
  std::ranges::sort(seconds);
  std::cout << concat(event.skipped ? "FAIL  " : "ok    ", name_of(options.precision), ", recompute ",
                      options.recompute ? "on:  " : "off: ", std::fixed, std::setprecision(3),
                      seconds[timed_steps / 2], " s a step, peak ", readable_bytes(event.memory.peak), "\n")
            << std::flush;
  return !event.skipped;
}

}  // namespace

bool time_training(c10::Device device) {
  const bool card = device.is_cuda();
  std::cout << (card ? "SDXL at 1024 px" : "A small UNet at 256 px") << ", batch 1, rank 16 on attention\n";
  bool passed = true;
  for (const auto& [precision, recompute] :
       {std::pair{Precision::fp16, true}, {Precision::fp16, false}, {Precision::bf16, false}}) {
    try {
      passed = time_steps({card ? sdxl_unet_config() : small_unet_config(), card ? 128 : 32, precision,
                           device, recompute}) &&
               passed;
    } catch (const c10::OutOfMemoryError&) {
      if (recompute) throw;
      std::cout << "      " << name_of(precision) << ", recompute off: does not fit this card\n";
    }
    release_spare_memory(device);
  }
  return passed;
}

}  // namespace halftune
