#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "data/file_names.h"

namespace halftune {
namespace {

bool is_hidden(const fs::path& path) {
  const std::string name = path.filename().string();
  // Windows and network drives keep thumbnails, snapshots and deleted files in these.
  static const std::set<std::string> system_folders = {
      "__macosx",  "$recycle.bin", "system volume information", "@eadir",   "#recycle",
      "#snapshot", "@recycle",     "@recently-snapshot",        "@__thumb", "lost+found"};
  return name.starts_with('.') || system_folders.contains(ascii_lower(name));
}

std::vector<fs::directory_entry> visible_entries(const fs::path& folder, std::error_code& failure) {
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator next(folder, failure), end; !failure && next != end; next.increment(failure)) {
    if (!is_hidden(next->path())) entries.push_back(*next);
  }
  return entries;
}

}  // namespace

std::vector<fs::path> visible_files(const fs::path& folder, std::vector<std::string>& warnings,
                                    std::string_view content) {
  std::error_code ignored;
  // A link back to a folder above must not pull in the dataset's neighbours.
  std::set<fs::path> entered;
  for (fs::path above = fs::canonical(folder, ignored); above.has_relative_path();) {
    above = above.parent_path();
    entered.insert(above);
  }

  // Links wait until last, so that a folder is known by its own name.
  std::set<std::pair<bool, fs::path>> waiting = {{false, folder}};
  std::vector<fs::path> files;
  while (!waiting.empty()) {
    const fs::path current = waiting.extract(waiting.begin()).value().second;
    std::error_code failure;
    const fs::path real = fs::canonical(current, failure);
    if (!failure && !entered.insert(real).second) continue;
    for (const fs::directory_entry& entry : visible_entries(current, failure)) {
      if (entry.is_directory(ignored)) {
        waiting.emplace(entry.is_symlink(ignored), entry.path());
      } else {
        files.push_back(entry.path());
      }
    }
    if (!failure) continue;
    const std::string problem = concat(current.string(), ": cannot be read as a folder: ", failure.message());
    if (current == folder) throw InputError(problem, ". Give the path of a folder of ", content, ".");
    warnings.push_back(concat(problem, ". Its ", content, " are left out."));
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace halftune
