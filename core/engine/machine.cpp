#include "device/cuda_loading.h"
#include "device/device.h"
#include "engine/engine.h"
#include "tasks/forecast/forecast.h"

namespace halftune {

Machine this_machine() {
  Machine machine{.warning = device_warning("auto").value_or("")};
  const CudaSupport& cuda = cuda_support();
  at::Device device = at::kCUDA;
  if (cuda.obstacle.empty() && !cuda.gpus.empty()) {
    machine.gpu = cuda.gpus.front().name;
    machine.bytes = cuda.gpus.front().bytes;
  } else {
    with_plain_errors([&] {
      device = choose_device("auto");
      machine.bytes = memory_use(device).total;
    });
    if (!device.is_cpu()) machine.gpu = device.str();
  }
  machine.aim = memory_limit({.has_device_alone = true}, device, {}, machine.bytes).aim;
  return machine;
}

}  // namespace halftune
