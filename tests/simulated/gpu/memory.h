#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/CachingDeviceAllocator.h>

#include "tests/simulated/gpu/ledger.h"

// The GPU's memory is the host's, under addresses that fault if the host follows them.
namespace simulated {

inline const c10::Device gpu(c10::kPrivateUse1, 0);

// A tensor's, which lasts as long as that does, or as the graph in whose capture it was made.
class Memory {
 public:
  explicit Memory(c10::Storage storage);
  Memory(const Memory&) = delete;
  ~Memory();

  const void* address() const;
  std::string_view bytes() const { return {static_cast<const char*>(storage_.data()), storage_.nbytes()}; }
  void overwrite(std::string_view values);
  // Makes it NaN in every floating type.
  void spoil();

  std::shared_ptr<PoolAccount> pool;

 private:
  c10::Storage storage_;
};

// That holds the GPU's address. Null if none does.
std::shared_ptr<Memory> memory_at(const void* address);

// While it lives, what this thread allocates is not the GPU's to count.
class Unaccounted {
 public:
  Unaccounted();
  Unaccounted(const Unaccounted&) = delete;
  ~Unaccounted();

  static bool holds();
};

c10::DeviceAllocator& gpu_allocator();
c10::Allocator& pinned_allocator();
bool is_pinned(const void* address);

// The same bytes, for the CPU's kernels. They last no longer than the GPU's storage does.
c10::Storage host_view(const c10::Storage& storage);
at::Tensor host_view(const at::Tensor& tensor);

// Counts the host's bytes as the GPU's, without copying them.
c10::DataPtr adopted(const c10::Storage& storage);
at::Tensor adopted(const at::Tensor& tensor);

// A tensor of that one's dtype, shape and strides, on the storage's device.
at::Tensor laid_out_like(const at::Tensor& tensor, c10::Storage storage);

}  // namespace simulated
