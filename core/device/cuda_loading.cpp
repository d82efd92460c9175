#include "device/cuda_loading.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/AllocatorConfig.h>
#include <dlfcn.h>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "device/cuda_facts.h"

namespace halftune {
namespace {

bool load_library(const fs::path& path) { return ::dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL) != nullptr; }

// Read now, since a package runs with whichever build was fetched for this machine. LibTorch's own call for
// them throws under an old driver.
std::string nvcc_flags(const fs::path& torch_libraries) {
  const fs::path header = torch_libraries / "../include/ATen/cuda/CUDAConfig.h";
  return fs::exists(header) ? read_file(header) : "";
}

fs::path torch_folder() {
  Dl_info cpu_half{};
  ::dladdr(reinterpret_cast<void*>(&at::get_num_threads), &cpu_half);
  return fs::path(cpu_half.dli_fname).parent_path();
}

// Buckets and texts differ in size from step to step, and segments of fixed size then fragment.
void guard_against_fragmentation(const DriverFacts& driver) {
  const bool user_decides = !environment_variable("PYTORCH_CUDA_ALLOC_CONF").empty() ||
                            !environment_variable("PYTORCH_ALLOC_CONF").empty();
  if (user_decides || !allows_expandable_segments(driver)) return;
  c10::CachingAllocator::setAllocatorSettings("expandable_segments:True");
}

CudaSupport load_cuda_half() {
  const std::optional<DriverFacts> driver = ask_driver();
  if (!driver) return {false, "no NVIDIA driver is installed"};
  if (driver->gpus.empty()) return {true, driver_obstacle(*driver, {})};

  const fs::path folder = torch_folder();
  const char* remedy = ". Name a whole LibTorch for CUDA in HALFTUNE_TORCH";
  if (!fs::exists(folder / "libtorch_cuda.so"))
    return {true, concat("this LibTorch was built without CUDA", remedy)};
  // cuDNN opens it by bare name, which finds the wheel's copy only if that is already loaded.
  nvrtc_library();
  if (!load_library(folder / "libtorch_cuda.so"))
    return {true, concat("LibTorch's CUDA half does not load (", ::dlerror(), ")", remedy)};

  const TorchBuild build{static_cast<int>(at::detail::getCUDAHooks().versionCUDART()), nvcc_flags(folder)};
  if (std::string obstacle = driver_obstacle(*driver, build); !obstacle.empty())
    return {true, std::move(obstacle), build};
  guard_against_fragmentation(*driver);
  // Until a run asks for TF32, fp32 means fp32: cuDNN would otherwise round its operands to ten bits.
  at::globalContext().setAllowTF32CuDNN(false);
  // cuDNN's attention compiles a kernel for each shape, so it runs only where we call it by name.
  at::globalContext().setSDPUseCuDNN(false);
  const std::string refusal =
      concat("LibTorch's CUDA runtime does not start on the ", driver->gpus.front().name,
             ". See what nvidia-smi says, and restart the machine or update the driver");
  return {true, at::hasCUDA() ? "" : refusal, build, driver->gpus, pinning_budget(*driver)};
}

// Past the last GPU for a name that stands for none.
std::size_t gpu_index(const std::string& device_name, std::int64_t local_rank) {
  if (device_name != "auto" && !device_name.starts_with("cuda")) return SIZE_MAX;
  return leading_number<std::size_t>(split(device_name, ':').back()) + local_rank;
}

}  // namespace

fs::path nvrtc_library() {
  const fs::path torch = torch_folder();
  const fs::path wheels = torch / "../../nvidia";
  fs::path found = "libnvrtc.so";
  std::error_code absent;
  for (const fs::path& folder : {wheels / "cu13/lib", wheels / "cuda_nvrtc/lib", torch}) {
    for (const auto& entry : fs::directory_iterator(folder, absent)) {
      const std::string name = entry.path().filename().string();
      if (name.starts_with("libnvrtc-builtins.so.")) load_library(entry.path());
      if (name.starts_with("libnvrtc.so.") && load_library(entry.path())) found = entry.path();
    }
  }
  return found;
}

const CudaSupport& cuda_support() {
  static const CudaSupport support = load_cuda_half();
  return support;
}

bool has_bf16(const std::string& device_name) {
  const std::size_t index = gpu_index(device_name, 0);
  return index >= cuda_support().gpus.size() || cuda_support().gpus[index].is_ampere_or_later();
}

void require_capable_gpu(const std::string& device_name, std::int64_t local_rank, std::string_view bf16_key,
                         bool multiplies_fp8) {
  const std::size_t index = gpu_index(device_name, local_rank);
  const CudaSupport& cuda = cuda_support();
  if (index >= cuda.gpus.size()) return;
  if (const std::string obstacle = kernel_obstacle(cuda.gpus[index], cuda.build); !obstacle.empty()) {
    throw InputError(concat("cuda:", index), " cannot be used: ", obstacle,
                     ". The device \"cpu\" works everywhere.");
  }
  if (const std::string obstacle = bf16_obstacle(cuda.gpus[index], bf16_key);
      !bf16_key.empty() && !obstacle.empty()) {
    throw InputError(obstacle, ".");
  }
  if (const std::string obstacle = fp8_product_obstacle(cuda.gpus[index]);
      multiplies_fp8 && !obstacle.empty())
    throw InputError(obstacle, ".");
}

}  // namespace halftune
