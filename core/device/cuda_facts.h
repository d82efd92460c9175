#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Whether a machine's GPUs can be used, and what to tell their owner, as functions of plain facts. Compute
// capabilities are written as 86 for 8.6, and CUDA versions as 13000 for 13.0.
namespace halftune {

struct GpuFacts {
  std::string name;
  int capability = 0;
  bool maps_memory = false;  // has CUDA's virtual memory management
  std::int64_t bytes = 0;

  bool is_ampere_or_later() const { return capability >= 80; }
  bool is_ada_or_later() const { return capability >= 89; }
};

struct DriverFacts {
  std::string release;  // such as 580.65.06; empty if NVML does not tell
  int cuda_version = 0;
  int start_error = 0;  // a CUresult
  std::string start_message;
  std::vector<GpuFacts> gpus;  // the visible ones, in CUDA's order
  bool under_wsl = false;
};

// What a LibTorch was built for.
struct TorchBuild {
  int cuda_version = 0;
  std::string nvcc_flags;  // which name its architectures; empty if they are unknown
};

// An obstacle is a cause and a remedy, with no final stop. Each is empty if there is none.
std::string driver_obstacle(const DriverFacts& driver, const TorchBuild& build);
std::string kernel_obstacle(const GpuFacts& gpu, const TorchBuild& build);
// `key` is the setting that asks for bf16.
std::string bf16_obstacle(const GpuFacts& gpu, std::string_view key);
std::string fp8_product_obstacle(const GpuFacts& gpu);

// Whether LibTorch's allocator can grow its segments in place there.
bool allows_expandable_segments(const DriverFacts& driver);

// The GTX 16 series and the other Turing GPUs without tensor cores give NaN from cuDNN's fp16 convolutions.
bool has_broken_fp16_convolutions(const GpuFacts& gpu);

// How much memory each component's offloaded blocks may pin.
std::int64_t pinning_budget(const DriverFacts& driver);

// For the remedy of any fp16 overflow.
inline constexpr const char* wider_precisions =
    R"("fp32", or "bf16" unless the GPU is older than the RTX 30 series; under int8, fp8 or nf4, set precision.compute so)";

// Loads the NVIDIA driver's library and NVML, and asks them. Unset if there is no driver. It makes no context
// on a GPU, and works with drivers and GPUs that LibTorch does not.
std::optional<DriverFacts> ask_driver();

}  // namespace halftune
