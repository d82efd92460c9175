#include "device/cuda_tuning.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/profiler/stubs/base.h>

#include <atomic>

#include "device/cuda_loading.h"
#include "device/gpu_control.h"

namespace halftune {
namespace {

std::atomic<bool> convolutions_always_widen = false;

auto* memory_share_control(c10::Device device) {
  return gpu_control<decltype(halftune_exchange_memory_share)>(device, "halftune_exchange_memory_share");
}

// Autograd hands its threads' warnings to the thread that called it.
struct WaitCounter final : c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("synchronizing CUDA operation") != std::string::npos) ++waits;
  }
  std::int64_t waits = 0;
};

}  // namespace

void allow_tf32(c10::Device device, bool allowed) {
  if (!device.is_cuda()) return;
  at::globalContext().setAllowTF32CuBLAS(allowed);
  at::globalContext().setAllowTF32CuDNN(allowed);
}

bool uses_tf32(c10::Device device) {
  return device.is_cuda() && cuda_support().gpus.at(device.index()).is_ampere_or_later() &&
         at::globalContext().allowTF32CuDNN();
}

bool widens_convolutions(c10::Device device) {
  return convolutions_always_widen ||
         (device.is_cuda() && has_broken_fp16_convolutions(cuda_support().gpus.at(device.index())));
}

void always_widen_convolutions(bool always) { convolutions_always_widen = always; }

std::int64_t usable_memory(c10::Device device) {
  // CUDA loads kernels, and its libraries make their handles, only as they are first used.
  const std::int64_t yet_to_load = device.is_cuda() ? std::int64_t{300} << 20U : 0;
  const auto free = static_cast<std::int64_t>(at::accelerator::getMemoryInfo(device.index()).first);
  const std::int64_t own = at::accelerator::getDeviceStats(device.index()).reserved_bytes[0].current;
  return std::max<std::int64_t>(free + own - yet_to_load, 0);
}

MemoryCap::MemoryCap(c10::Device device, std::int64_t bytes) : device_(device) {
  if (memory_share_control(device) == nullptr) return;
  // The allocator looks at its limit only when it has no spare block.
  at::accelerator::emptyCache();
  const auto total = static_cast<double>(at::accelerator::getMemoryInfo(device.index()).second);
  earlier_share_ =
      memory_share_control(device)(device.index(), std::min(static_cast<double>(bytes) / total, 1.0));
}

MemoryCap::~MemoryCap() {
  if (holds()) memory_share_control(device_)(device_.index(), *earlier_share_);
}

std::optional<std::int64_t> count_gpu_waits(c10::Device device, const std::function<void()>& work) {
  auto* const warn_of_waits = gpu_control<decltype(halftune_warn_of_waits)>(device, "halftune_warn_of_waits");
  if (warn_of_waits == nullptr) return std::nullopt;
  WaitCounter counter;
  const c10::WarningUtils::WarningHandlerGuard listening(&counter);
  warn_of_waits(true);
  const auto silence = c10::make_scope_exit([&] { warn_of_waits(false); });
  work();
  return counter.waits;
}

ProfiledRange::ProfiledRange(const char* name) {
  if (const auto* nvtx = torch::profiler::impl::cudaStubs(); nvtx->enabled()) nvtx->rangePush(name);
}

ProfiledRange::~ProfiledRange() {
  if (const auto* nvtx = torch::profiler::impl::cudaStubs(); nvtx->enabled()) nvtx->rangePop();
}

}  // namespace halftune
