#pragma once

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

// Where the product's own files are. They are found from the running program, so the tree can be moved.
namespace halftune {

inline constexpr const char* reinstall_remedy = "Install or build Halftune again to restore it.";

// The build folder or the installation's prefix: it holds bin/, lib/ and share/.
std::filesystem::path installation_folder();

// One of Halftune's libraries that is loaded at run time. A build may lack it.
std::filesystem::path plugin_path(std::string_view name);

// Empty if it is unset.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Call it first in main. The process then ends without the destructors of the libraries that were loaded with
// it, in which LibTorch spends a quarter of a short command unregistering its operators.
inline void skip_library_teardown() {
  ::on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
}

}  // namespace halftune
