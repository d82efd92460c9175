#include "device/device.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <ATen/core/CachingHostAllocator.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "device/cuda_loading.h"
#include "device/out_of_memory.h"

namespace halftune {
namespace {

// A GPU that is too old for this LibTorch looks usable until a kernel runs.
void require_kernels(c10::Device device) {
  try {
    at::ones({1}, at::device(device)).sum().item<float>();
  } catch (const c10::Error& error) {
    throw InputError(device.str(), " cannot be used: ", split(error.what_without_backtrace(), '\n').front(),
                     ". Run ./run or halftune-fetch-libtorch again, to get the LibTorch for this GPU.");
  }
}

// Why no GPU can be used; empty if one can. LibTorch may have been given another accelerator than CUDA.
std::string gpu_obstacle() {
  const std::string& obstacle = cuda_support().obstacle;
  return at::getAccelerator().value_or(at::kCUDA) == at::kCUDA ? obstacle : "";
}

}  // namespace

void start_tensor_runtime() {
  install_host_allocator();
  cuda_support();
}

c10::Device choose_device(const std::string& name, std::int64_t local_rank) {
  if (name == "cpu" || (name == "auto" && !gpu_obstacle().empty())) return at::kCPU;
  const std::string number = name == "auto" || name == "cuda" ? "0"
                             : name.starts_with("cuda:")      ? name.substr(5)
                                                              : "";
  if (number.empty() || number.size() > 2 || number.find_first_not_of("0123456789") != std::string::npos) {
    throw InputError("device \"", name, "\" is unknown. Use auto, cpu, cuda or cuda:N.");
  }
  if (!gpu_obstacle().empty()) {
    throw InputError("device \"", name, "\" cannot be used: ", gpu_obstacle(), ". \"cpu\" works everywhere.");
  }
  const std::int64_t first = std::stoi(number);
  const auto gpus = at::accelerator::deviceCount();
  if (first >= gpus) {
    throw InputError("device \"", name, "\" does not exist. The GPUs are cuda:0 to cuda:", gpus - 1, ".");
  }
  if (first + local_rank >= gpus) {
    throw InputError("Each process needs a GPU of its own, and there are ", gpus - first,
                     " from cuda:", first, " on. Start fewer processes, or set train.device = \"cpu\".");
  }
  const c10::Device gpu(*at::getAccelerator(), static_cast<c10::DeviceIndex>(first + local_rank));
  at::globalContext().lazyInitDevice(gpu.type());
  at::accelerator::setDeviceIndex(gpu.index());
  require_kernels(gpu);
  return gpu;
}

std::optional<std::string> device_warning(const std::string& name) {
  if (name != "auto" || !cuda_support().driver_present || gpu_obstacle().empty()) return std::nullopt;
  return concat("The CPU is used, which is far slower, because ", gpu_obstacle(), ".");
}

std::int64_t thread_count(std::int64_t setting, std::int64_t local_processes) {
  static const int one_for_each_core = at::get_num_threads();
  if (setting > 0) return setting;
  const std::int64_t sharers = std::getenv("OMP_NUM_THREADS") != nullptr ? 1 : local_processes;
  return std::max<std::int64_t>(one_for_each_core / sharers, 1);
}

void use_threads(std::int64_t setting) { at::set_num_threads(static_cast<int>(thread_count(setting))); }

MemoryUse memory_use(c10::Device device) {
  if (device.is_cpu()) {
    return {false, live_host_tensor_bytes(), resident_bytes(), peak_resident_bytes(), host_memory_bytes()};
  }
  const auto stats = at::accelerator::getDeviceStats(device.index());
  const auto total = static_cast<std::int64_t>(at::accelerator::getMemoryInfo(device.index()).second);
  return {true, stats.allocated_bytes[0].current, stats.reserved_bytes[0].current,
          stats.reserved_bytes[0].peak, total};
}

void release_spare_memory(c10::Device device) {
  if (!device.is_cpu()) at::accelerator::emptyCache();
  if (device.is_cuda()) at::getHostAllocator(at::kCUDA)->empty_cache();
  release_freed_memory();
}

void with_plain_errors(const std::function<void()>& work) {
  try {
    work();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError(error.path1().string(), ": ", error.code().message(),
                     ". Check the path and its permissions.");
  } catch (const std::exception& error) {
    if (const std::optional<Shortage> shortage = shortage_in(error)) {
      throw OutOfMemory(*shortage, "Close other programs, or use a smaller model, image or text.");
    }
    const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
    if (torch_error == nullptr) throw;
    throw RunError("LibTorch failed: ", split(torch_error->what_without_backtrace(), '\n').front());
  }
}

}  // namespace halftune
