#pragma once

#include <ATen/DeviceAccelerator.h>
#include <c10/core/Event.h>

#include <chrono>
#include <optional>

namespace halftune {

// The time at which a device ends the work that it has been given so far. Taking one does not wait for that.
class TimingEvent {
 public:
  explicit TimingEvent(c10::Device device) {
    if (device.is_cpu()) return;
    on_gpu_.emplace(device.type(), c10::EventFlag::BACKEND_DEFAULT)
        .record(at::accelerator::getCurrentStream(device.index()));
  }

  // The device must have passed both.
  double seconds_since(const TimingEvent& earlier) const {
    return on_gpu_ ? earlier.on_gpu_->elapsedTime(*on_gpu_) / 1000
                   : std::chrono::duration<double>(on_host_ - earlier.on_host_).count();
  }

 private:
  std::chrono::steady_clock::time_point on_host_ = std::chrono::steady_clock::now();
  std::optional<c10::Event> on_gpu_;
};

}  // namespace halftune
