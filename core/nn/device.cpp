#include "nn/device.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/Parallel.h>
#include <dlfcn.h>

#include "base/error.h"
#include "base/files.h"
#include "nn/host_allocator.h"

namespace halftune {
namespace {

// Linking the CUDA half would add seconds and hundreds of megabytes to every start on a machine without a
// card. Returns why CUDA cannot be used, if it cannot.
std::string load_cuda_half() {
  if (::dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) return "no NVIDIA driver is installed";
  Dl_info cpu_half{};
  ::dladdr(reinterpret_cast<void*>(&at::get_num_threads), &cpu_half);
  const fs::path library = fs::path(cpu_half.dli_fname).replace_filename("libtorch_cuda.so");
  if (!fs::exists(library)) return "this LibTorch was built without CUDA";
  if (::dlopen(library.c_str(), RTLD_LAZY | RTLD_GLOBAL) == nullptr) return ::dlerror();
  return at::hasCUDA() ? "" : "the NVIDIA driver shows no card, or is too old for this LibTorch";
}

const std::string& cuda_obstacle() {
  static const std::string obstacle = load_cuda_half();
  return obstacle;
}

RunError out_of_memory(const char* where) {
  return RunError("Out of ", where, ". Set train.recompute = \"on\", lower train.batch_size or ",
                  "train.resolution, or close other programs.");
}

}  // namespace

void start_tensor_runtime() {
  install_host_allocator();
  cuda_obstacle();
}

c10::Device choose_device(const std::string& name) {
  if (name == "cpu" || (name == "auto" && !cuda_obstacle().empty())) return at::kCPU;
  const std::string number = name == "auto" || name == "cuda" ? "0"
                             : name.starts_with("cuda:")      ? name.substr(5)
                                                              : "";
  if (number.empty() || number.size() > 2 || number.find_first_not_of("0123456789") != std::string::npos) {
    throw InputError("device \"", name, "\" is unknown. Use auto, cpu, cuda or cuda:N.");
  }
  if (!cuda_obstacle().empty()) {
    throw InputError("device \"", name, "\" cannot be used: ", cuda_obstacle(),
                     ". Choose \"cpu\" or \"auto\".");
  }
  const auto index = static_cast<c10::DeviceIndex>(std::stoi(number));
  if (const int cards = at::accelerator::deviceCount(); index >= cards) {
    throw InputError("device \"", name, "\" does not exist. The cards are cuda:0 to cuda:", cards - 1, ".");
  }
  at::globalContext().lazyInitDevice(at::kCUDA);
  at::accelerator::setDeviceIndex(index);
  return {at::kCUDA, index};
}

std::int64_t use_threads(std::int64_t count) {
  static const int one_for_each_core = at::get_num_threads();
  at::set_num_threads(count > 0 ? static_cast<int>(count) : one_for_each_core);
  return at::get_num_threads();
}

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
  if (device.is_cuda()) at::accelerator::emptyCache();
  release_freed_memory();
}

void with_plain_errors(const std::function<void()>& work) {
  try {
    work();
  } catch (const c10::OutOfMemoryError&) {
    throw out_of_memory("GPU memory");
  } catch (const std::bad_alloc&) {
    throw out_of_memory("memory");
  } catch (const c10::Error& error) {
    throw RunError("LibTorch failed: ", split(error.what_without_backtrace(), '\n').front());
  }
}

}  // namespace halftune
