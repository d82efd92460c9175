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

#include "base/files.h"
#include "base/strings.h"

namespace halftune {
namespace {

// Each line of /proc/self/cgroup is NUMBER:CONTROLLERS:GROUP, and version 2's has no controllers.
std::vector<fs::path> limit_files(const fs::path& mount, const std::string& line) {
  const std::vector<std::string> fields = split(line, ':');
  if (fields.size() < 3) return {};
  const bool is_version_2 = fields[1].empty();
  if (!is_version_2 && std::ranges::count(split(fields[1], ','), "memory") == 0) return {};
  const char* name = is_version_2 ? "memory.max" : "memory.limit_in_bytes";
  fs::path folder = is_version_2 ? mount : mount / fields[1];
  std::vector<fs::path> files = {folder / name};
  const fs::path group = line.substr(fields[0].size() + fields[1].size() + 2);
  for (const fs::path& part : group.relative_path()) files.push_back((folder /= part) / name);
  return files;
}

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

std::optional<std::int64_t> control_group_memory_limit(const fs::path& root) {
  std::optional<std::int64_t> lowest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    for (const fs::path& file : limit_files(root / "sys/fs/cgroup", line)) {
      // A group with no limit holds "max".
      if (std::int64_t limit = 0; std::ifstream(file) >> limit)
        lowest = std::min(limit, lowest.value_or(limit));
    }
  }
  return lowest;
}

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

void prefer_huge_pages(void* block, std::int64_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  auto room = static_cast<std::size_t>(bytes);
  if (std::align(huge_page, huge_page, block, room) != nullptr)
    ::madvise(block, room - room % huge_page, MADV_HUGEPAGE);
}

void release_freed_memory() {
#ifdef __GLIBC__
  drop_pages_of_free_blocks();
  ::malloc_trim(0);
#endif
}

}  // namespace halftune
