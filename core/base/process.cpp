#include "base/process.h"

namespace halftune {

// Once installed, the programs are in libexec/halftune/, and bin/ holds their launchers.
std::filesystem::path installation_folder() {
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return programs.filename() == "bin" ? programs.parent_path() : programs.parent_path().parent_path();
}

std::filesystem::path plugin_path(std::string_view name) {
  return installation_folder() / "lib/halftune" / name;
}

}  // namespace halftune
