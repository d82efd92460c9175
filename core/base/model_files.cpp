#include "base/model_files.h"

#include <fstream>

#include "base/error.h"

namespace halftune {

void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view bytes) {
  if (!bytes.starts_with("version https://git-lfs.github.com/spec/")) return;
  throw InputError(path.string(),
                   ": is a Git LFS pointer, not the file itself. Install git-lfs and run \"git lfs pull\" in "
                   "its repository, or download the file.");
}

void refuse_lfs_pointer(const std::filesystem::path& path) {
  if (std::error_code unknown; !std::filesystem::is_regular_file(path, unknown)) return;
  std::string start(64, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  refuse_lfs_pointer(path, start);
}

}  // namespace halftune
