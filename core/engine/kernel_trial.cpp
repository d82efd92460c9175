#include "device/device.h"
#include "device/graphs.h"
#include "engine/engine.h"
#include "nn/fast_path.h"
#include "nn/gpu_faults.h"

namespace halftune {

std::optional<int> serve_kernel_trial(std::span<char* const> arguments) {
  if (arguments.size() != 3 || arguments[1] != std::string_view(kernel_trial_flag)) return std::nullopt;
  try {
    start_tensor_runtime();
    const at::Device gpu = choose_device(arguments[2]);
    use_own_stream(gpu);
    FastPart::try_all(gpu);
    return 0;
  } catch (const GpuFault&) {
    return exit_after_fault;
  } catch (const std::exception&) {
    // The run meets it too, and tells of it.
    return 1;
  }
}

}  // namespace halftune
