#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"
#include "device/cuda_facts.h"

namespace halftune {

struct CudaSupport {
  bool driver_present = false;
  std::string obstacle;  // why CUDA cannot be used; empty if it can
  TorchBuild build;
  std::vector<GpuFacts> gpus;  // none if the driver is the obstacle
  std::int64_t pinning_budget = INT64_MAX;
};

// The first call loads LibTorch's CUDA half, where there is an NVIDIA driver. Linking it instead would add
// seconds and hundreds of megabytes to every start on a machine without a GPU.
const CudaSupport& cuda_support();

// Whether the device that choose_device would give can hold a model in bf16. A CPU can.
bool has_bf16(const std::string& device_name);

// Throws InputError if the GPU that choose_device would give has no kernels in this LibTorch, or lacks bf16
// while `bf16_key` names a setting that asks for it, or cannot multiply fp8 and is to. Any other fault is
// left to choose_device.
void require_capable_gpu(const std::string& device_name, std::int64_t local_rank = 0,
                         std::string_view bf16_key = "", bool multiplies_fp8 = false);

// Loads the NVRTC that came with LibTorch, and returns its path. Failing that, it names a CUDA toolkit's.
fs::path nvrtc_library();

}  // namespace halftune
