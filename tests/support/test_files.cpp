#include "tests/support/test_files.h"

#include <cstdlib>

namespace halftune {
namespace {

// No test may reach a hub, a token or a cache of the user's, and property tests draw the same cases each
// time.
[[maybe_unused]] const bool environment_is_private = []() noexcept {
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  ::setenv("HF_ENDPOINT", "none", 1);
  ::setenv("HF_HUB_CACHE", "/dev/null", 1);
  ::setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  ::setenv("RC_PARAMS", "seed=1 max_success=300", 0);
  return true;
}();

}  // namespace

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
