#include "nn/launch.h"

#include <mutex>

#include "base/error.h"
#include "device/cuda_loading.h"
#include "device/gpu_control.h"

namespace halftune::cuda {
namespace {

struct LoadedKernel {
  void* kernel = nullptr;
  decltype(halftune_launch)* launch = nullptr;
};

LoadedKernel loaded(Kernel kernel, at::Device device) {
  static std::mutex mutex;
  static std::map<std::pair<at::DeviceIndex, std::string_view>, LoadedKernel> kernels;
  static std::map<std::pair<int, std::string_view>, std::string> codes;
  const std::scoped_lock lock(mutex);
  LoadedKernel& known = kernels[{device.index(), kernel.name}];
  if (known.kernel != nullptr) return known;
  auto* const load = gpu_control<decltype(halftune_load_kernel)>(device, "halftune_load_kernel");
  if (load == nullptr) throw RunError("this build had no CUDA headers");
  const char* code = nullptr;
  if (device.is_cuda()) {
    const int capability = capability_of(device);
    std::string& own = codes[{capability, kernel.file}];
    if (own.empty()) own = cached_cuda(sources(), concat("nn/cuda/", kernel.file, ".cu"), capability);
    code = own.data();
  }
  known = {load(device.index(), code, kernel.name),
           gpu_control<decltype(halftune_launch)>(device, "halftune_launch")};
  return known;
}

}  // namespace

int capability_of(at::Device gpu) {
  return gpu.is_cuda() ? cuda_support().gpus.at(gpu.index()).capability : 90;
}

Array array_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return {};
  const at::ScalarType dtype = tensor.scalar_type();
  TORCH_CHECK(dtype == at::kHalf || dtype == at::kBFloat16 || dtype == at::kFloat, "No kernel takes ", dtype);
  return {pointer_to<char>(tensor), dtype == at::kHalf    ? Type::fp16
                                    : dtype == at::kFloat ? Type::fp32
                                                          : Type::bf16};
}

void launch_bytes(Kernel kernel, at::Device device, Grid grid, const void* arguments, std::size_t bytes) {
  if (grid.x * grid.y * grid.z == 0) return;
  TORCH_CHECK(grid.x <= INT32_MAX && grid.y <= UINT16_MAX && grid.z <= UINT16_MAX && grid.threads <= 1024,
              kernel.name, " was given too large a grid");
  const auto count = [](std::int64_t number) { return static_cast<unsigned>(number); };
  const LoadedKernel own = loaded(kernel, device);
  own.launch(
      device.index(),
      {own.kernel, {count(grid.x), count(grid.y), count(grid.z)}, count(grid.threads), arguments, bytes});
}

}  // namespace halftune::cuda
