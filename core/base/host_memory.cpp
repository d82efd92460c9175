#include "base/host_memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include "base/control_groups.h"

namespace halftune {
namespace {

std::int64_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stoll(line.substr(field.size())) * 1024;
  }
  return 0;
}

#ifdef __GLIBC__
// malloc_trim holds the allocator's lock while the kernel takes pages back, which for gigabytes freezes every
// other thread. Borrowing the free blocks lets most of that happen outside the lock.
void drop_pages_of_free_blocks() {
  constexpr std::size_t block_bytes = std::size_t{1} << 20;
  const auto page_bytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t most_blocks = ::mallinfo2().fordblks / block_bytes;
  std::vector<void*> blocks;
  blocks.reserve(most_blocks);
  for (const void* heap_end = ::sbrk(0); blocks.size() < most_blocks && ::sbrk(0) == heap_end;) {
    void* start = blocks.emplace_back(std::malloc(block_bytes));
    if (start == nullptr) break;
    std::size_t room = block_bytes;
    ::madvise(std::align(page_bytes, page_bytes, start, room), block_bytes - page_bytes, MADV_DONTNEED);
  }
  for (void* block : blocks) std::free(block);
}
#endif

}  // namespace

std::int64_t resident_bytes() { return status_bytes("VmRSS:"); }

std::int64_t peak_resident_bytes() { return status_bytes("VmHWM:"); }

std::int64_t host_memory_bytes() {
  const std::int64_t physical = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::min(physical, control_group_memory_limit().value_or(physical));
}

void keep_freed_memory() {
#ifdef __GLIBC__
  // Only the main arena can hold blocks over 64 MiB, so the worker thread has to share it.
  ::mallopt(M_ARENA_MAX, 1);
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, -1);
#endif
}

void release_freed_memory() {
#ifdef __GLIBC__
  drop_pages_of_free_blocks();
  ::malloc_trim(0);
#endif
}

}  // namespace halftune
