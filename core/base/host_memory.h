#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace halftune {

struct MemoryUse {
  bool on_accelerator = false;  // otherwise the figures describe the process's RAM
  std::int64_t allocated = 0;   // by live tensors
  std::int64_t reserved = 0;    // by the allocator; on a CPU, resident memory
  std::int64_t peak = 0;        // of reserved
  std::int64_t total = 0;
};

// Resident memory of this process, mapped weights included.
std::int64_t resident_bytes();
std::int64_t peak_resident_bytes();

// The machine's memory, or the container's limit where that is lower.
std::int64_t host_memory_bytes();

// Makes malloc reuse freed blocks. Faulting fresh pages in for each tensor costs a quarter of a step.
void keep_freed_memory();

// For a large block that has yet to be written, which then takes far fewer page faults.
void prefer_huge_pages(void* block, std::int64_t bytes);

// Returns freed blocks to the system, for when a phase with other needs has ended.
void release_freed_memory();

// The lowest memory limit of this process's control group and its parents, as Slurm, systemd or a container
// sets them. `root` is where proc/ and sys/ are.
std::optional<std::int64_t> control_group_memory_limit(const std::filesystem::path& root = "/");

}  // namespace halftune
