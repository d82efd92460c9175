// Registers the GPU with LibTorch. Its work is done by the time a call returns, so streams and events only
// count the host's waits.
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>

#include "tests/simulated/gpu/ledger.h"
#include "tests/simulated/gpu/memory.h"

namespace simulated {
namespace {

thread_local c10::StreamId current_stream = 0;

c10::Stream stream_of(c10::StreamId id) { return c10::Stream(c10::Stream::UNSAFE, gpu, id); }

struct Mark {
  std::int64_t waits = Ledger::get().wait_count();
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
};

struct GpuGuard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return gpu.type(); }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return gpu; }
  c10::Device getDevice() const override { return gpu; }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}

  c10::Stream getStream(c10::Device /*device*/) const override { return stream_of(current_stream); }
  c10::Stream getDefaultStream(c10::Device /*device*/) const override { return stream_of(0); }
  c10::Stream getNewStream(c10::Device /*device*/, int /*priority*/) const override { return stream_of(1); }
  c10::Stream getStreamFromGlobalPool(c10::Device /*device*/, bool /*urgent*/) const override {
    return stream_of(1);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return stream_of(std::exchange(current_stream, stream.id()));
  }
  bool queryStream(const c10::Stream& /*stream*/) const override { return true; }

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(std::exchange(*event, new Mark), 0);
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Mark*>(event);
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  // As on a GPU that the host is far ahead of.
  bool queryEvent(void* event) const override {
    return event == nullptr || static_cast<Mark*>(event)->waits < Ledger::get().wait_count();
  }
  double elapsedTime(void* first, void* second, c10::DeviceIndex /*index*/) const override {
    return std::chrono::duration<double, std::milli>(static_cast<Mark*>(second)->time -
                                                     static_cast<Mark*>(first)->time)
        .count();
  }

  void synchronizeStream(const c10::Stream& /*stream*/) const override {
    Ledger::get().note_wait("a stream");
  }
  void synchronizeEvent(void* /*event*/) const override { Ledger::get().note_wait("an event"); }
  void synchronizeDevice(c10::DeviceIndex /*index*/) const override { Ledger::get().note_wait("the device"); }
};

struct GpuHooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  c10::DeviceIndex deviceCount() const override { return 1; }
  bool isPinnedPtr(const void* address) const override { return is_pinned(address); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
};

[[maybe_unused]] const bool gpu_is_registered = [] {
  c10::register_privateuse1_backend("simulated");
  c10::impl::registerDeviceGuard(gpu.type(), new GpuGuard);
  c10::SetAllocator(gpu.type(), &gpu_allocator());
  at::RegisterPrivateUse1HooksInterface(new GpuHooks);
  return true;
}();

}  // namespace
}  // namespace simulated
