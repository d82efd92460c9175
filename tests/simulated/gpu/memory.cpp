#include "tests/simulated/gpu/memory.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

#include <cstring>
#include <map>
#include <mutex>

#include "tests/simulated/gpu/dry_run.h"
#include "tests/simulated/gpu/graphs.h"

namespace simulated {
namespace {

constexpr std::uintptr_t unmapped_bit = std::uintptr_t{1} << 62U;

// From the host's address to the GPU's, and back.
void* other_address(const void* address) {
  if (address == nullptr) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) ^ unmapped_bit);
}

thread_local bool unaccounted = false;

struct Addresses {
  // Tensors may outlive every static object.
  static Addresses& get() {
    static auto* addresses = new Addresses;
    return *addresses;
  }

  std::mutex mutex;
  std::map<const void*, std::weak_ptr<Memory>, std::greater<>> by_start;
};

// A tensor's hold on its memory.
class Block {
 public:
  explicit Block(c10::Storage storage)
      : bytes_(unaccounted || Ledger::get().is_on_trial ? 0 : static_cast<std::int64_t>(storage.nbytes())),
        memory_(std::make_shared<Memory>(std::move(storage))) {
    if (Capture::current() != nullptr) Capture::current()->note_new(memory_);
    if (bytes_ > 0) Ledger::get().take(bytes_, memory_->pool.get());
    const std::scoped_lock lock(Addresses::get().mutex);
    Addresses::get().by_start[memory_->address()] = memory_;
  }
  Block(const Block&) = delete;
  ~Block() { Ledger::get().give_back(bytes_, memory_->pool.get()); }

 private:
  std::int64_t bytes_;
  std::shared_ptr<Memory> memory_;
};

struct GpuAllocator final : c10::DeviceAllocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    if (is_dry_run() && bytes > 0) return adopted(blank_storage(bytes));
    const c10::Storage storage(c10::Storage::use_byte_size_t(), static_cast<std::int64_t>(bytes),
                               c10::GetCPUAllocator());
    // What is read before it is written then shows, as NaN.
    constexpr std::size_t most_spoiled = 1 << 24;
    if (bytes > 0 && bytes <= most_spoiled) std::memset(storage.mutable_data(), -1, bytes);
    return adopted(storage);
  }
  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(other_address(to), other_address(from), count);
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override { Ledger::get().empty_cache(); }
  void recordStream(const c10::DataPtr& /*data*/, c10::Stream /*stream*/) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex /*index*/) override {
    return Ledger::get().stats();
  }
  void resetAccumulatedStats(c10::DeviceIndex /*index*/) override {}
  void resetPeakStats(c10::DeviceIndex /*index*/) override { Ledger::get().reset_peaks(); }
  std::pair<std::size_t, std::size_t> getMemoryInfo(c10::DeviceIndex /*index*/) override {
    return Ledger::get().free_and_total();
  }
};

class PinnedAllocator final : public c10::Allocator {
 public:
  static PinnedAllocator& get() {
    static auto* allocator = new PinnedAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    auto* data = static_cast<char*>(c10::alloc_cpu(std::max<std::size_t>(bytes, 1)));
    const std::scoped_lock lock(mutex_);
    starts_by_end_[data + bytes] = data;
    return {data, data, &release, at::kCPU};
  }

  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

  bool holds(const void* address) {
    const std::scoped_lock lock(mutex_);
    const auto block = starts_by_end_.lower_bound(address);
    return block != starts_by_end_.end() && block->second <= address;
  }

 private:
  static void release(void* data) {
    const std::scoped_lock lock(get().mutex_);
    get().starts_by_end_.erase(get().starts_by_end_.lower_bound(data));
    c10::free_cpu(data);
  }

  std::mutex mutex_;
  std::map<const void*, const void*> starts_by_end_;
};

}  // namespace

Memory::Memory(c10::Storage storage) : storage_(std::move(storage)) {}

Memory::~Memory() {
  const std::scoped_lock lock(Addresses::get().mutex);
  Addresses::get().by_start.erase(address());
}

const void* Memory::address() const { return other_address(storage_.data()); }

void Memory::overwrite(std::string_view values) {
  values.copy(static_cast<char*>(storage_.mutable_data()), values.size());
}

void Memory::spoil() {
  if (!is_dry_run()) std::memset(storage_.mutable_data(), -1, storage_.nbytes());
}

std::shared_ptr<Memory> memory_at(const void* address) {
  std::shared_ptr<Memory> memory;
  {
    const std::scoped_lock lock(Addresses::get().mutex);
    const auto found = Addresses::get().by_start.lower_bound(address);
    if (found != Addresses::get().by_start.end()) memory = found->second.lock();
  }
  return memory && address < static_cast<const char*>(memory->address()) + memory->bytes().size() ? memory
                                                                                                  : nullptr;
}

Unaccounted::Unaccounted() { unaccounted = true; }

Unaccounted::~Unaccounted() { unaccounted = false; }

bool Unaccounted::holds() { return unaccounted; }

c10::DeviceAllocator& gpu_allocator() {
  static auto* allocator = new GpuAllocator;
  return *allocator;
}

c10::Allocator& pinned_allocator() { return PinnedAllocator::get(); }

bool is_pinned(const void* address) { return PinnedAllocator::get().holds(address); }

at::Tensor laid_out_like(const at::Tensor& tensor, c10::Storage storage) {
  const c10::DispatchKeySet keys(storage.device().is_cpu() ? c10::DispatchKey::CPU
                                                           : c10::DispatchKey::PrivateUse1);
  at::Tensor result = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, tensor.dtype());
  result.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                      tensor.storage_offset());
  return result;
}

c10::Storage host_view(const c10::Storage& storage) {
  return {c10::Storage::use_byte_size_t(), storage.nbytes(),
          c10::DataPtr(other_address(storage.data()), at::kCPU), c10::GetCPUAllocator(), /*resizable=*/true};
}

at::Tensor host_view(const at::Tensor& tensor) {
  return tensor.is_privateuseone() ? laid_out_like(tensor, host_view(tensor.storage())) : tensor;
}

c10::DataPtr adopted(const c10::Storage& storage) {
  if (storage.nbytes() == 0) return {nullptr, gpu};
  return {other_address(storage.data()), new Block(storage),
          [](void* block) { delete static_cast<Block*>(block); }, gpu};
}

at::Tensor adopted(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  return laid_out_like(tensor, {c10::Storage::use_byte_size_t(), tensor.storage().nbytes(),
                                adopted(tensor.storage()), &gpu_allocator(), /*resizable=*/true});
}

}  // namespace simulated
