#include <c10/core/CPUAllocator.h>

#include <atomic>
#include <cstdlib>
#include <memory>

#include "base/host_memory.h"
#include "device/device.h"

namespace halftune {
namespace {

constexpr std::size_t tensor_alignment = 64;
std::atomic<std::int64_t> live_bytes = 0;

// Lies just before a tensor's data.
struct BlockHeader {
  void* block;
  std::int64_t bytes;
};

// Aligns by hand: posix_memalign splits off slivers that keep freed blocks from being reused.
class HostAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    std::size_t room = bytes + tensor_alignment;
    auto* block = static_cast<BlockHeader*>(std::malloc(sizeof(BlockHeader) + room));
    if (block == nullptr) throw std::bad_alloc();
    void* data = block + 1;
    std::align(tensor_alignment, bytes, data, room);
    static_cast<BlockHeader*>(data)[-1] = {block, static_cast<std::int64_t>(bytes)};
    live_bytes += static_cast<std::int64_t>(bytes);
    return {data, data, &release, at::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &release; }

  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  static void release(void* data) {
    if (data == nullptr) return;
    const BlockHeader header = static_cast<BlockHeader*>(data)[-1];
    live_bytes -= header.bytes;
    std::free(header.block);
  }
};

}  // namespace

void install_host_allocator() {
  static HostAllocator allocator;
  keep_freed_memory();
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
}

std::int64_t live_host_tensor_bytes() { return live_bytes; }

}  // namespace halftune
