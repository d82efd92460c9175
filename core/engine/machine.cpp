#include "device/cuda_loading.h"
#include "device/device.h"
#include "engine/engine.h"
#include "tasks/forecast/forecast.h"

namespace halftune {

Machine machine_with(const std::string& device_name) {
  Machine machine{.warning = device_warning(device_name).value_or("")};
  const CudaSupport& cuda = cuda_support();
  at::Device device = at::kCUDA;
  if (device_name != "cpu" && cuda.obstacle.empty() && !cuda.gpus.empty()) {
    const GpuFacts& gpu = cuda.gpus.at(device_name == "auto" ? 0 : choose_device(device_name).index());
    machine.gpu = gpu.name;
    machine.bytes = gpu.bytes;
    if (const auto driver = ask_driver())
      machine.driver = driver->release + (driver->under_wsl ? " under WSL2" : "");
  } else {
    with_plain_errors([&] {
      device = choose_device(device_name);
      machine.bytes = memory_use(device).total;
    });
    if (!device.is_cpu()) machine.gpu = device.str();
  }
  machine.aim = memory_limit({.has_device_alone = true}, device, {}, machine.bytes).aim;
  return machine;
}

}  // namespace halftune
