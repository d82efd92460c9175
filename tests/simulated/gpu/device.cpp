// Registers the GPU with LibTorch. Its work is done by the time a call returns, so streams and events only
// count the host's waits.
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/profiler/stubs/base.h>

#include <chrono>

#include "tests/simulated/gpu/attention.h"
#include "tests/simulated/gpu/graphs.h"
#include "tests/simulated/gpu/memory.h"

namespace simulated {
namespace {

thread_local c10::StreamId current_stream = 0;
thread_local bool times_attention = false;

c10::Stream stream_of(c10::StreamId id) { return c10::Stream(c10::Stream::UNSAFE, gpu, id); }

struct Mark {
  c10::StreamId stream = 0;
  std::int64_t position = Ledger::get().mark();
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  double attention = attention_milliseconds();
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
    return stream_of(2);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return stream_of(std::exchange(current_stream, stream.id()));
  }
  bool queryStream(const c10::Stream& /*stream*/) const override { return true; }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(std::exchange(*event, new Mark{stream.id()}), 0);
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Mark*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    const auto* mark = static_cast<Mark*>(event);
    if (mark != nullptr && Capture::current() != nullptr)
      Capture::current()->note_link(stream.id(), mark->stream, mark->position);
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || Ledger::get().has_reached(static_cast<Mark*>(event)->position);
  }
  double elapsedTime(void* first, void* second, c10::DeviceIndex /*index*/) const override {
    if (times_attention) return static_cast<Mark*>(second)->attention - static_cast<Mark*>(first)->attention;
    return std::chrono::duration<double, std::milli>(static_cast<Mark*>(second)->time -
                                                     static_cast<Mark*>(first)->time)
        .count();
  }

  void synchronizeStream(const c10::Stream& /*stream*/) const override {
    Ledger::get().note_wait("a stream");
  }
  void synchronizeEvent(void* event) const override {
    Ledger::get().wait_for(static_cast<Mark*>(event)->position);
  }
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

thread_local std::vector<std::string_view> ranges;

// As NVTX, which is told of a step's phases.
struct Profiler final : torch::profiler::impl::ProfilerStubs {
  using Event = torch::profiler::impl::ProfilerVoidEventStub;

  bool enabled() const override { return true; }
  void rangePush(const char* name) const override {
    if (ranges.emplace_back(name) == "metrics") Ledger::get().note_metrics();
    if (ranges.back() == "trials") Ledger::get().is_on_trial = true;
    if (ranges.back() == "update") Ledger::get().begin_update();
    if (ranges.back() == "timing attention") times_attention = true;
  }
  void rangePop() const override {
    if (ranges.back() == "trials") Ledger::get().is_on_trial = false;
    if (ranges.back() == "timing attention") times_attention = false;
    if (ranges.back() == "update" && std::uncaught_exceptions() == 0) Ledger::get().note_update();
    ranges.pop_back();
  }
  void record(c10::DeviceIndex* /*device*/, Event* /*event*/, std::int64_t* /*time*/) const override {}
  float elapsed(const Event* /*first*/, const Event* /*second*/) const override { return 0; }
  void mark(const char* /*name*/) const override {}
  void onEachDevice(std::function<void(int)> /*work*/) const override {}
  void synchronize() const override {}
};

[[maybe_unused]] const bool gpu_is_registered = [] {
  c10::register_privateuse1_backend("simulated");
  c10::impl::registerDeviceGuard(gpu.type(), new GpuGuard);
  c10::SetAllocator(gpu.type(), &gpu_allocator());
  at::RegisterPrivateUse1HooksInterface(new GpuHooks);
  torch::profiler::impl::registerCUDAMethods(new Profiler);
  return true;
}();

}  // namespace
}  // namespace simulated
