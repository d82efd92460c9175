#include "tests/simulated/gpu/queue.h"

#include <c10/util/ScopeExit.h>

#include <mutex>

#include "core/device/cuda/controls.h"
#include "tests/simulated/gpu/dry_run.h"
#include "tests/simulated/gpu/graphs.h"
#include "tests/simulated/threads/threads.h"

namespace simulated {
namespace {

bool faulted = false;

Range range_at(std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::shared_ptr<Memory> memory = memory_at(reinterpret_cast<const void*>(address));
  if (!memory) return {};
  if (Capture::current() != nullptr) Capture::current()->note_use(memory);
  const auto first = reinterpret_cast<std::uintptr_t>(memory->address());
  return {first, first + memory->bytes().size(), const_cast<char*>(memory->bytes().data())};
}

}  // namespace

void queue_operation(const c10::OperatorHandle& operation, Stack* stack, BoxedCall call, int launches) {
  TORCH_CHECK(!faulted, "CUDA error: an illegal memory access was encountered");
  thread_local bool within = false;
  if (std::exchange(within, true)) return call(operation, stack);
  const auto leaving = c10::make_scope_exit([] { within = false; });
  if (Capture::current() != nullptr) return Capture::current()->run(operation, stack, call, launches);
  spoil_captured_results();
  if (!Unaccounted::holds()) Ledger::get().note_launches(launches);
  call(operation, stack);
}

void queue_kernel(const std::function<void()>& run) {
  if (Capture::current() != nullptr) return Capture::current()->run(run);
  spoil_captured_results();
  Ledger::get().note_launches(1);
  run();
}

bool is_broken(std::string_view name) {
  const char* broken = std::getenv("SIMULATED_GPU_BROKEN");
  return broken != nullptr && name == broken;
}

}  // namespace simulated

void* halftune_load_kernel(c10::DeviceIndex /*gpu*/, const char* /*code*/, const char* name) {
  simulated::Kernel* kernel = simulated::is_broken("kernels") ? nullptr : simulated::find_kernel(name);
  TORCH_CHECK(kernel != nullptr, "CUDA error: named symbol not found");
  return kernel;
}

void halftune_launch(c10::DeviceIndex /*gpu*/, const halftune::KernelLaunch& launch) {
  using namespace simulated;
  const auto& kernel = *static_cast<const Kernel*>(launch.kernel);
  TORCH_CHECK(launch.bytes == kernel.argument_bytes, kernel.name, " was given another kernel's arguments");
  faulted = faulted || is_broken(std::string(kernel.name) + " faults");
  Place3 blocks = {launch.blocks[0], launch.blocks[1], launch.blocks[2]};
  // As a kernel does that forgets the values at the end.
  const unsigned threads = is_broken(kernel.name) && blocks.x == 1 ? 0 : launch.threads;
  if (is_broken(kernel.name) && blocks.x > 1) --blocks.x;
  queue_kernel([&kernel, blocks, threads,
                arguments = std::string(static_cast<const char*>(launch.arguments), launch.bytes)] {
    if (is_dry_run()) return;
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    run_grid(kernel, arguments.data(), blocks, threads, range_at);
  });
}
