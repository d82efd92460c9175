#pragma once

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <gmock/gmock.h>

#include "device/device.h"
#include "device/transfer.h"

namespace halftune {

// For tests that are run with the simulated GPU preloaded.
class SimulatedGpu : public testing::Test {
 protected:
  void SetUp() override {
    start_tensor_runtime();
    ASSERT_EQ(at::getAccelerator(), at::kPrivateUse1) << "simulated-gpu.so is not preloaded";
    gpu = choose_device("auto");
  }

  at::Tensor on_gpu(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat) const {
    return uploaded(at::randn(shape).to(dtype), gpu);
  }

  // An event on this GPU stays pending until the host has waited.
  bool waits(const std::function<void()>& work) const {
    c10::Event event(gpu.type());
    event.record(at::accelerator::getCurrentStream(0));
    work();
    return event.query();
  }

  std::int64_t live() const { return memory_use(gpu).allocated; }

  at::Device gpu = at::kCPU;
};

}  // namespace halftune
