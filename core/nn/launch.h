#pragma once

#include <ATen/core/Tensor.h>

#include <type_traits>

#include "device/nvrtc.h"
#include "nn/cuda/arguments.h"

// The host's side of the kernels in nn/cuda.
namespace halftune::cuda {

// Every file of that folder, as the build embedded it.
const CudaSources& sources();

// Both point at the tensor's first value, and know nothing of its strides. They are null for an undefined
// one.
Array array_of(const at::Tensor& tensor);
template <typename Value>
Pointer<Value> pointer_to(const at::Tensor& tensor) {
  return {tensor.defined() ? static_cast<Value*>(const_cast<void*>(tensor.const_data_ptr())) : nullptr};
}

// Such as 86. An accelerator other than CUDA's counts as a Hopper.
int capability_of(at::Device gpu);

struct Kernel {
  const char* file;  // without its folder and .cu
  const char* name;
};

struct Grid {
  std::int64_t x = 1, y = 1, z = 1;  // blocks. Beyond x, each is at most 65,535.
  std::int64_t threads = 256;

  // A thread for each of so many things.
  static Grid over(std::int64_t count) { return {(count + 255) / 256}; }
};

void launch_bytes(Kernel kernel, at::Device device, Grid grid, const void* arguments, std::size_t bytes);

// On the current stream. The file is compiled at its first launch. An empty grid launches nothing.
template <typename Arguments>
void launch(Kernel kernel, at::Device device, Grid grid, const Arguments& arguments) {
  static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);
  launch_bytes(kernel, device, grid, &arguments, sizeof arguments);
}

}  // namespace halftune::cuda
