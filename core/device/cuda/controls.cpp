#include "device/cuda/controls.h"

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/DeviceGuard.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/version.h>

#include <deque>
#include <map>
#include <mutex>

#include "device/nvidia_library.h"

namespace {

template <typename... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static const halftune::NvidiaLibrary driver("libcuda.so.1");
  const int error = driver.call(name, arguments...);
  if (error == 0) return;
  const char* words = "unknown";
  driver.call("cuGetErrorString", error, &words);
  TORCH_CHECK(false, "CUDA error: ", words, ", in ", name);
}

// A thread has no context until it has called CUDA's runtime, which one of autograd's may not have.
void enter_context(c10::DeviceIndex gpu) {
  void* context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  if (context != nullptr) return;
  int device = 0;
  call_driver("cuDeviceGet", &device, int{gpu});
  call_driver("cuDevicePrimaryCtxRetain", &context, device);
  call_driver("cuCtxSetCurrent", context);
}

class CudaGraphPool final : public halftune::GraphPool {
 public:
  // Other threads, such as the one that reads ahead, may go on calling CUDA meanwhile.
  void begin_capture() override { graphs_.emplace_back().capture_begin(id_, cudaStreamCaptureModeRelaxed); }

  std::function<void()> end_capture() override {
    at::cuda::CUDAGraph& graph = graphs_.back();
    try {
      graph.capture_end();
    } catch (const c10::Error&) {
      abandon_capture();
      throw;
    }
    return [&graph] { graph.replay(); };
  }

 private:
  // After a capture that CUDA refused, the allocator would otherwise never empty its cache again.
  void abandon_capture() const {
    try {
      c10::cuda::CUDACachingAllocator::endAllocateToPool(c10::cuda::current_device(), id_);
      c10::cuda::CUDACachingAllocator::releasePool(c10::cuda::current_device(), id_);
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 11
      at::getHostAllocator(at::kCUDA)->end_allocate_to_pool(id_);
      at::getHostAllocator(at::kCUDA)->release_pool(id_);
#endif
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): LibTorch had come that far
    }
  }

  at::cuda::MempoolId_t id_ = at::cuda::graph_pool_handle();
  std::deque<at::cuda::CUDAGraph> graphs_;
};

}  // namespace

double halftune_exchange_memory_share(c10::DeviceIndex gpu, double share) {
  const double earlier = c10::cuda::CUDACachingAllocator::getMemoryFraction(gpu);
  c10::cuda::CUDACachingAllocator::setMemoryFraction(share, gpu);
  return earlier;
}

void halftune_warn_of_waits(bool warn) {
  using c10::cuda::SyncDebugMode;
  c10::cuda::warning_state().set_sync_debug_mode(warn ? SyncDebugMode::L_WARN : SyncDebugMode::L_DISABLED);
}

void* halftune_load_kernel(c10::DeviceIndex gpu, const char* code, const char* name) {
  static std::mutex mutex;
  static std::map<std::pair<c10::DeviceIndex, const char*>, void*> modules;
  const std::scoped_lock lock(mutex);
  const c10::DeviceGuard guard(c10::Device(c10::kCUDA, gpu));
  enter_context(gpu);
  void*& module = modules[{gpu, code}];
  if (module == nullptr) call_driver("cuModuleLoadData", &module, code);
  void* kernel = nullptr;
  call_driver("cuModuleGetFunction", &kernel, module, name);
  return kernel;
}

void halftune_launch(c10::DeviceIndex gpu, const halftune::KernelLaunch& launch) {
  const c10::DeviceGuard guard(c10::Device(c10::kCUDA, gpu));
  enter_context(gpu);
  const void* parameters = launch.arguments;
  call_driver("cuLaunchKernel", launch.kernel, launch.blocks[0], launch.blocks[1], launch.blocks[2],
              launch.threads, 1U, 1U, /*shared bytes*/ 0U, c10::cuda::getCurrentCUDAStream(gpu).stream(),
              &parameters, /*extra*/ static_cast<void**>(nullptr));
}

halftune::GraphPool* halftune_new_graph_pool() { return new CudaGraphPool; }
