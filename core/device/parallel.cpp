#include "device/parallel.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <ctime>
#include <fstream>
#include <sstream>
#include <utility>

namespace halftune {
namespace {

cpu_set_t allowed_cores() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}

// Returns false if it was cut short.
bool sleep_unless_stopped(const std::stop_token& stop, std::chrono::milliseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

// libgomp has no call to change its spin count, but all but stops spinning while it has more threads than
// cores. It keeps a team's threads, asleep, until the thread that made them ends.
void hold_idle_group(const std::stop_token& stop) {
  using Parallel = void(void (*work)(void*), void* data, unsigned threads, unsigned flags);
  auto* parallel = reinterpret_cast<Parallel*>(::dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  if (parallel == nullptr) return;
  const cpu_set_t cores = allowed_cores();
  parallel([](void*) {}, nullptr, CPU_COUNT(&cores) + 1, 0);
  while (sleep_unless_stopped(stop, std::chrono::hours(1))) {
  }
}

struct CoreTime {
  std::chrono::steady_clock::time_point when = std::chrono::steady_clock::now();
  double of_others = 0;  // in seconds
};

CoreTime core_time(const cpu_set_t& cores) {
  std::int64_t ticks = 0;
  std::ifstream table("/proc/stat");
  std::string line;
  std::getline(table, line);  // the sum of all cores
  while (std::getline(table, line) && line.starts_with("cpu")) {
    std::int64_t core = 0;
    std::int64_t user = 0;
    std::int64_t nice = 0;
    std::int64_t system = 0;
    std::istringstream(line.substr(3)) >> core >> user >> nice >> system;
    if (CPU_ISSET(core, &cores)) ticks += user + nice + system;
  }
  return {.of_others = static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK)) -
                       static_cast<double>(std::clock()) / CLOCKS_PER_SEC};
}

}  // namespace

// at::parallel_for is serial in code that is not itself built with OpenMP. An iterator's loop is LibTorch's.
void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task) {
  if (count == 1) return task(0);
  const at::Tensor turns = at::empty({std::min<std::int64_t>(count, at::get_num_threads())}, at::kByte);
  std::atomic<std::int64_t> next = 0;
  at::TensorIteratorConfig().add_output(turns).add_const_input(turns).build().for_each(
      [&](char**, const std::int64_t*, std::int64_t, std::int64_t) {
        for (std::int64_t taken = next++; taken < count; taken = next++) task(taken);
      },
      /*grain_size=*/1);
}

std::jthread throttle_spinning(std::function<bool()> is_crowded) {
  return std::jthread([is_crowded = std::move(is_crowded)](const std::stop_token& stop) {
    std::jthread idle_group;
    while (sleep_unless_stopped(stop, std::chrono::milliseconds(250))) {
      if (is_crowded() == idle_group.joinable()) continue;
      idle_group = idle_group.joinable() ? std::jthread() : std::jthread(hold_idle_group);
    }
  });
}

std::function<bool()> crowding_probe(std::int64_t threads) {
  constexpr double tolerated_cores = 0.25;
  const cpu_set_t cores = allowed_cores();
  return [threads, cores, last = core_time(cores)]() mutable {
    const CoreTime before = std::exchange(last, core_time(cores));
    const double taken =
        (last.of_others - before.of_others) / std::chrono::duration<double>(last.when - before.when).count();
    return threads > 1 && taken + static_cast<double>(threads) > CPU_COUNT(&cores) + tolerated_cores;
  };
}

}  // namespace halftune
