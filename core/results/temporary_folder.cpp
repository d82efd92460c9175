#include "results/temporary_folder.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace halftune {

TemporaryFolder::TemporaryFolder(fs::path parent) {
  std::error_code failure;
  if (parent.empty()) parent = fs::temp_directory_path(failure);
  if (failure) throw RunError("No temporary folder can be made: ", failure.message(), ". Check TMPDIR.");
  std::string name = parent / ".halftune-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr)
    throw RunError(parent.string(), ": cannot be written to: ", std::strerror(errno), ".");
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code left;
  fs::remove_all(path_, left);
}

}  // namespace halftune
