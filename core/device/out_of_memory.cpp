#include "device/out_of_memory.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <array>

#include "device/device.h"

namespace halftune {
namespace {

constexpr auto signs_of_shortage = std::to_array<std::pair<std::string_view, Shortage>>({
    {"can't allocate memory", Shortage::host},
    {"CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED", Shortage::host},
    {"error: out of memory", Shortage::device},  // CUDA's runtime and driver
    {"CUDA_ERROR_OUT_OF_MEMORY", Shortage::device},
    {"CUBLAS_STATUS_ALLOC_FAILED", Shortage::device},
    {"CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate", Shortage::device},
    {"CUDNN_STATUS_ALLOC_FAILED", Shortage::device},
    {"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", Shortage::device},
    // LibTorch passes over each convolution kernel whose workspace does not fit, and then says only this.
    {"unable to find an engine to execute this computation", Shortage::device_or_cudnn},
    {"Unable to find a valid cuDNN algorithm", Shortage::device_or_cudnn},
});

// A backward pass that fails leaves its waiting nodes, and through them its graph, in autograd's queues until
// the next one comes by.
void drop_abandoned_graphs(c10::Device device) {
  const c10::AutoGradMode recording(true);
  for (const c10::Device queue : {device, c10::Device(at::kCPU)}) {
    const at::Tensor nothing = at::empty({0}, at::device(queue)).set_requires_grad(true);
    nothing.backward(nothing.detach());
  }
}

}  // namespace

const char* shortage_in_words(Shortage shortage) {
  if (shortage == Shortage::host) return "Out of memory. ";
  if (shortage == Shortage::device) return "Out of GPU memory. ";
  return "Out of GPU memory, it seems: cuDNN is unable to find an engine for a convolution. If the GPU has "
         "room to spare, cuDNN itself is at fault: update the driver, and take any other cuDNN out of "
         "LD_LIBRARY_PATH. ";
}

std::optional<Shortage> shortage_in(const std::exception& error) {
  if (const auto* own = dynamic_cast<const OutOfMemory*>(&error)) return own->shortage;
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr) return Shortage::device;
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return Shortage::host;
  // Our own messages quote the user's files.
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  if (torch_error == nullptr) return std::nullopt;
  const auto says = [&](std::string_view words) {
    return torch_error->msg().find(words) != std::string::npos;
  };
  for (const auto& [sign, shortage] : signs_of_shortage) {
    if (says(sign)) return shortage;
  }
  // On MIG and in some containers, the allocator fails while it asks NVML what to put in its message.
  if (says("NVML_SUCCESS") && says("CUDACachingAllocator")) return Shortage::device;
  return std::nullopt;
}

std::optional<Shortage> attempt(c10::Device device, const std::function<void()>& work) {
  std::optional<Shortage> shortage;
  try {
    work();
    return std::nullopt;
  } catch (const std::exception& error) {
    shortage = shortage_in(error);
    if (!shortage) throw;
  }
  drop_abandoned_graphs(device);
  // cuBLAS and cuDNN cannot use what LibTorch's allocator holds in reserve.
  release_spare_memory(device);
  return shortage;
}

void offloading_if_short(c10::Device device, const std::function<void(const BlockSet& offloaded)>& work) {
  if (device.is_cpu()) return work({});
  if (attempt(device, [&] { work({}); })) work(BlockSet::all());
}

void require_room(c10::Device device, const std::vector<std::int64_t>& bytes) {
  std::vector<at::Tensor> held;
  held.reserve(bytes.size());
  for (const std::int64_t count : bytes)
    held.push_back(at::empty({count}, at::dtype(at::kByte).device(device)));
}

}  // namespace halftune
