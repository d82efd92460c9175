#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>

// What a run can ask of a GPU. On a CPU, these do nothing.
namespace halftune {

// For the products and convolutions of the whole process, so every run and every sample must say.
void allow_tf32(c10::Device device, bool allowed);
bool uses_tf32(c10::Device device);

// Whether fp16 convolutions are computed in fp32 there, since the GPU's own would give NaN.
bool widens_convolutions(c10::Device device);
// Treats every GPU as such a one, so that the GPU check can try this path.
void always_widen_convolutions(bool always);

// The most that the allocator could hold now, beside the driver and other programs.
std::int64_t usable_memory(c10::Device device);

// While it lives, the GPU's allocator throws OutOfMemoryError rather than reserve more than that.
class MemoryCap {
 public:
  MemoryCap(c10::Device device, std::int64_t bytes);
  ~MemoryCap();
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;

  // Not on a CPU, nor in a build that had no CUDA headers.
  bool holds() const { return earlier_share_.has_value(); }

 private:
  c10::Device device_;
  std::optional<double> earlier_share_;
};

// How often the work waits for the GPU to hand something over. Unset where that cannot be known.
std::optional<std::int64_t> count_gpu_waits(c10::Device device, const std::function<void()>& work);

// A range on the calling thread's row in a profiler that reads NVTX, such as Nsight Systems.
class ProfiledRange {
 public:
  explicit ProfiledRange(const char* name);
  ~ProfiledRange();
  ProfiledRange(const ProfiledRange&) = delete;
  ProfiledRange& operator=(const ProfiledRange&) = delete;
};

}  // namespace halftune
