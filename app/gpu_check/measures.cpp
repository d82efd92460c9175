#include "app/gpu_check/measures.h"

#include <ATen/DeviceAccelerator.h>

#include <iomanip>

#include "device/device.h"
#include "nn/fast_path.h"

namespace halftune {

std::string fine_bytes(std::int64_t bytes) {
  const double gib = static_cast<double>(bytes) / 0x1p30;
  return gib < 1 ? readable_bytes(bytes) : concat(std::fixed, std::setprecision(2), gib, " GiB");
}

std::vector<StepEvent> take_steps(Stepper& stepper, std::int64_t count) {
  Channel channel;
  std::vector<StepEvent> events;
  while (std::ssize(events) < count)
    events.push_back(stepper.step(channel, {.runs_ahead = std::ssize(events) + 1 < count}));
  return events;
}

Meter::Meter(at::Device device) : device_(device) {
  release_spare_memory(device);
  if (!device.is_cpu()) at::accelerator::resetPeakStats(device.index());
}

std::int64_t Meter::peak_tensors() const {
  return device_.is_cpu() ? 0 : at::accelerator::getDeviceStats(device_.index()).allocated_bytes[0].peak;
}

std::int64_t Meter::peak_reserved() const { return device_.is_cpu() ? 0 : memory_use(device_).peak; }

double Meter::seconds_a_step(RandomTask& task, const StepOptions& options, int steps) const {
  Stepper stepper(task, options);
  const std::int64_t uncounted = device_.is_cpu() ? 1 : warm_up_steps(task) + (device_.is_cuda() ? 2 : 0);
  // A last step that was queued behind another takes the host no time, so it is not counted either.
  std::vector<StepEvent> events =
      take_steps(stepper, uncounted + steps + (FastPath::replays_on(device_) ? 1 : 0));
  if (events.back().skipped) throw RunError("step ", events.back().step, " still overflows");
  events.erase(events.begin(), events.begin() + uncounted);
  events.resize(steps);
  std::ranges::sort(events, {}, &StepEvent::seconds);
  return events[steps / 2].seconds;
}

std::string Meter::figures(double seconds) const {
  return concat(std::fixed, std::setprecision(3), seconds, " s a step",
                device_.is_cpu() ? ""
                                 : concat(", tensors ", fine_bytes(peak_tensors()), ", reserved ",
                                          fine_bytes(peak_reserved())));
}

}  // namespace halftune
