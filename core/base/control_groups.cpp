#include "base/control_groups.h"

#include <algorithm>
#include <fstream>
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

}  // namespace halftune
