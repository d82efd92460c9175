#include "app/gpu_check/measures.h"

#include <ATen/DeviceAccelerator.h>

#include <iomanip>

#include "device/device.h"

namespace halftune {

std::string fine_bytes(std::int64_t bytes) {
  const double gib = static_cast<double>(bytes) / 0x1p30;
  return gib < 1 ? readable_bytes(bytes) : concat(std::fixed, std::setprecision(2), gib, " GiB");
}

Meter::Meter(at::Device device) : device_(device) {
  release_spare_memory(device);
  if (!device.is_cpu()) at::accelerator::resetPeakStats(device.index());
}

std::int64_t Meter::peak_tensors() const {
  return device_.is_cpu() ? 0 : at::accelerator::getDeviceStats(device_.index()).allocated_bytes[0].peak;
}

std::int64_t Meter::peak_reserved() const { return device_.is_cpu() ? 0 : memory_use(device_).peak; }

double Meter::seconds_a_step(RandomTask& task, int steps) const {
  const int warm_up_steps = device_.is_cuda() ? 3 : 1;
  Channel channel;
  Stepper stepper(task, task.usual_step());
  std::vector<double> seconds;
  StepEvent event;
  for (int step = 0; step < warm_up_steps + steps; ++step) {
    event = stepper.step(channel);
    if (step >= warm_up_steps) seconds.push_back(event.seconds);
  }
  if (event.skipped) throw RunError("step ", event.step, " still overflows");
  std::ranges::sort(seconds);
  return seconds[steps / 2];
}

std::string Meter::figures(double seconds) const {
  return concat(std::fixed, std::setprecision(3), seconds, " s a step",
                device_.is_cpu() ? ""
                                 : concat(", tensors ", fine_bytes(peak_tensors()), ", reserved ",
                                          fine_bytes(peak_reserved())));
}

}  // namespace halftune
