#pragma once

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

// A closed pipe or a file size limit then becomes a failed write, which a run survives.
void survive_failed_writes();

// Ctrl-C, a request to terminate, and a closed terminal, unless the process runs under nohup.
void catch_stop_signals(void (*handler)(int number));

// Runs no destructor of a static. LibTorch's spend a quarter of a short command unregistering its operators,
// and c10d's threads must not meet them.
[[noreturn]] void exit_at_once(int status);

}  // namespace halftune
