#include "tests/support/test_files.h"

#include <cstdlib>

namespace halftune {

ScratchFolder::ScratchFolder() {
  std::string pattern = (fs::temp_directory_path() / "halftune-test-XXXXXX").string();
  if (::mkdtemp(pattern.data()) == nullptr) throw RunError("cannot make ", pattern);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchFolder::write(const fs::path& name, std::string_view content) const {
  write_atomically(path_ / name, content);
  return path_ / name;
}

fs::path source_path(const fs::path& name) { return fs::path(HALFTUNE_SOURCE_DIR) / name; }

fs::path shared_data(const fs::path& name) {
  return fs::path(HALFTUNE_SOURCE_DIR).parent_path() / "shared" / "data" / name;
}

}  // namespace halftune
