#include <sys/utsname.h>

#include <array>

#include "base/strings.h"
#include "device/cuda_facts.h"
#include "device/nvidia_library.h"

namespace halftune {
namespace {

// From cuda.h, which a build must do without.
constexpr int stub_library_error = 34;
constexpr int major_capability_attribute = 75;
constexpr int minor_capability_attribute = 76;
constexpr int memory_mapping_attribute = 102;

std::string driver_release() {
  const NvidiaLibrary nvml("libnvidia-ml.so.1");
  if (nvml.call("nvmlInit_v2") != 0) return "";
  std::array<char, 80> release{};
  nvml.call("nvmlSystemGetDriverVersion", release.data(), static_cast<unsigned>(release.size()));
  nvml.call("nvmlShutdown");
  return release.data();
}

// Not from NVML, whose order differs from CUDA's and which ignores CUDA_VISIBLE_DEVICES.
GpuFacts gpu_at(const NvidiaLibrary& cuda, int ordinal) {
  int gpu = 0;
  cuda.call("cuDeviceGet", &gpu, ordinal);
  std::array<char, 256> name{};
  cuda.call("cuDeviceGetName", name.data(), static_cast<int>(name.size()), gpu);
  const auto attribute = [&](int which) {
    int value = 0;
    cuda.call("cuDeviceGetAttribute", &value, which, gpu);
    return value;
  };
  std::size_t bytes = 0;
  cuda.call("cuDeviceTotalMem_v2", &bytes, gpu);
  return {name.data(), 10 * attribute(major_capability_attribute) + attribute(minor_capability_attribute),
          attribute(memory_mapping_attribute) != 0, static_cast<std::int64_t>(bytes)};
}

bool runs_under_wsl() {
  utsname system{};
  ::uname(&system);
  return ascii_lower(system.release).find("microsoft") != std::string::npos;
}

}  // namespace

std::optional<DriverFacts> ask_driver() {
  const NvidiaLibrary cuda("libcuda.so.1");
  if (!cuda.is_present()) return std::nullopt;
  DriverFacts driver{.start_error = cuda.call("cuInit", 0U), .under_wsl = runs_under_wsl()};
  // The CUDA toolkit has an empty library of this name, to link against.
  if (driver.start_error == stub_library_error) return std::nullopt;
  const char* message = nullptr;
  cuda.call("cuGetErrorString", driver.start_error, &message);
  driver.start_message = message == nullptr ? "unknown error" : message;
  driver.release = driver_release();
  cuda.call("cuDriverGetVersion", &driver.cuda_version);
  int count = 0;
  if (driver.start_error == 0) cuda.call("cuDeviceGetCount", &count);
  for (int ordinal = 0; ordinal < count; ++ordinal) driver.gpus.push_back(gpu_at(cuda, ordinal));
  return driver;
}

}  // namespace halftune
