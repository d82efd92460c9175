#include <linux/limits.h>
#include <unistd.h>

#include <array>
#include <string_view>
#include <vector>

namespace {

// OpenMP's threads spin for milliseconds before they sleep. Beside a busy program, they then use up the time
// that the thread for which they wait needs. libgomp reads its variables as it is loaded, and has no call to
// change them, so the program starts again with one more before any library has set itself up.
void restart_with_short_spins(int /*count*/, char** arguments, char** variables) {
  std::vector<const char*> extended = {"GOMP_SPINCOUNT=2000"};
  for (; *variables != nullptr; ++variables) {
    const std::string_view variable = extended.emplace_back(*variables);
    if (variable.starts_with("GOMP_SPINCOUNT=") || variable.starts_with("OMP_WAIT_POLICY=")) return;
  }
  extended.push_back(nullptr);
  // By its real name, which the process takes on.
  std::array<char, PATH_MAX + 1> program{};
  if (::readlink("/proc/self/exe", program.data(), PATH_MAX) > 0)
    ::execve(program.data(), arguments, const_cast<char**>(extended.data()));
}

[[gnu::section(".preinit_array"), gnu::used]] auto* const before_libraries = &restart_with_short_spins;

}  // namespace
