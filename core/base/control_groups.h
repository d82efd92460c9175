#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace halftune {

// The lowest memory limit of this process's control group and its parents, as Slurm, systemd or a container
// sets them. `root` is where proc/ and sys/ are.
std::optional<std::int64_t> control_group_memory_limit(const std::filesystem::path& root = "/");

}  // namespace halftune
