#include "nn/cuda_loading.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <dlfcn.h>

#include "base/files.h"

namespace halftune {
namespace {

bool load_library(const fs::path& path) { return ::dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL) != nullptr; }

// cuDNN opens the run-time compiler by bare name, which finds the wheel's copy only if it is already loaded.
void preload_nvrtc(const fs::path& torch_libraries) {
  std::error_code absent;
  for (const char* package : {"cu13", "cuda_nvrtc"}) {
    for (const auto& entry :
         fs::directory_iterator(torch_libraries / "../../nvidia" / package / "lib", absent)) {
      const std::string name = entry.path().filename().string();
      if (name.starts_with("libnvrtc.so.") || name.starts_with("libnvrtc-builtins.so.")) {
        load_library(entry.path());
      }
    }
  }
}

CudaSupport load_cuda_half() {
  if (!load_library("libcuda.so.1")) return {false, "no NVIDIA driver is installed"};
  Dl_info cpu_half{};
  ::dladdr(reinterpret_cast<void*>(&at::get_num_threads), &cpu_half);
  const fs::path folder = fs::path(cpu_half.dli_fname).parent_path();
  if (!fs::exists(folder / "libtorch_cuda.so")) return {true, "this LibTorch was built without CUDA"};
  preload_nvrtc(folder);
  if (!load_library(folder / "libtorch_cuda.so")) return {true, ::dlerror()};
  if (!at::hasCUDA()) {
    return {true,
            "the NVIDIA driver shows no card, or is too old for this LibTorch (CUDA 13 needs driver 580). "
            "Update the driver, or name another LibTorch in HALFTUNE_TORCH"};
  }
  // fp32 means fp32: cuDNN would otherwise round its operands to ten bits.
  at::globalContext().setAllowTF32CuDNN(false);
  // cuDNN's attention compiles a kernel for each shape, and nearly every text has a length of its own.
  at::globalContext().setSDPUseCuDNN(false);
  return {true, ""};
}

}  // namespace

const CudaSupport& cuda_support() {
  static const CudaSupport support = load_cuda_half();
  return support;
}

}  // namespace halftune
