#include "base/process.h"

#include <csignal>
#include <cstdio>

namespace halftune {

// Once installed, the programs are in libexec/halftune/, and bin/ holds their launchers.
std::filesystem::path installation_folder() {
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return programs.filename() == "bin" ? programs.parent_path() : programs.parent_path().parent_path();
}

std::filesystem::path plugin_path(std::string_view name) {
  return installation_folder() / "lib/halftune" / name;
}

void survive_failed_writes() {
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
}

void catch_stop_signals(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, handler);
  if (std::signal(SIGHUP, handler) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

void exit_at_once(int status) {
  std::fflush(nullptr);
  std::quick_exit(status);
}

}  // namespace halftune
