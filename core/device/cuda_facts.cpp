#include "device/cuda_facts.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/strings.h"

namespace halftune {
namespace {

constexpr int no_gpu_error = 100;
constexpr int driver_mismatch_error = 803;

// The oldest for which any LibTorch 2.10 or later is published, with CUDA 12.6.
constexpr int oldest_published_capability = 50;

std::string cuda_name(int version) { return concat("CUDA ", version / 1000, ".", version % 1000 / 10); }

std::string capability_name(int capability) { return concat(capability / 10, ".", capability % 10); }

std::string generation_name(int capability) {
  const std::map<int, const char*> first_of = {{0, "Kepler"}, {50, "Maxwell"}, {60, "Pascal"},
                                               {70, "Volta"}, {75, "Turing"},  {80, "Ampere"},
                                               {89, "Ada"},   {90, "Hopper"},  {100, "Blackwell"}};
  return concat(std::prev(first_of.upper_bound(capability))->second, " (", capability_name(capability), ")");
}

std::string gpu_name(const GpuFacts& gpu) {
  return concat("the ", gpu.name, " (compute capability ", capability_name(gpu.capability), ")");
}

// The numbers that follow that prefix.
std::vector<int> architectures(const std::string& flags, std::string_view prefix) {
  std::vector<int> found;
  for (std::size_t at = flags.find(prefix); at != std::string::npos; at = flags.find(prefix, at + 1)) {
    found.push_back(static_cast<int>(std::strtol(flags.c_str() + at + prefix.size(), nullptr, 10)));
  }
  return found;
}

// packaging/libtorch.sh chooses the build.
std::string fetch_libtorch_for(const char* cuda) {
  return concat("Fetch the LibTorch for ", cuda,
                ": with HALFTUNE_TORCH unset, run halftune-fetch-libtorch, or ./run in a checkout");
}

std::string old_driver_obstacle(const DriverFacts& driver, const TorchBuild& build) {
  const char* update = driver.under_wsl
                           ? "Update the Windows driver to 525 or later"
                           : "Install driver 525 or later, with \"sudo apt install nvidia-driver\" "
                             "on Debian or \"sudo ubuntu-drivers install\" on Ubuntu, and restart";
  // No LibTorch that would serve was built for CUDA 11.
  return concat("the NVIDIA driver", driver.release.empty() ? "" : " ", driver.release,
                " is too old: it offers ", cuda_name(driver.cuda_version), ", and this LibTorch needs CUDA ",
                build.cuda_version / 1000, ". ",
                driver.cuda_version >= 12000 ? fetch_libtorch_for("CUDA 12") : update);
}

}  // namespace

std::string driver_obstacle(const DriverFacts& driver, const TorchBuild& build) {
  if (driver.start_error == driver_mismatch_error) {
    return "the NVIDIA driver's library and its kernel module are of different releases, as after an update. "
           "Restart the machine";
  }
  if (driver.start_error != 0 && driver.start_error != no_gpu_error) {
    return concat("the NVIDIA driver does not start: ", driver.start_message, " (error ", driver.start_error,
                  "). See what nvidia-smi says, and restart the machine or install the driver again");
  }
  if (driver.gpus.empty()) {
    return "the NVIDIA driver shows no GPU. See what nvidia-smi says, and whether CUDA_VISIBLE_DEVICES is "
           "set";
  }
  // Within a major version, CUDA runs on an earlier driver.
  if (driver.cuda_version / 1000 >= build.cuda_version / 1000) return "";
  // A new driver would be no help to an old GPU.
  const auto is_usable = [&](const GpuFacts& gpu) { return kernel_obstacle(gpu, build).empty(); };
  return std::ranges::any_of(driver.gpus, is_usable) ? old_driver_obstacle(driver, build)
                                                     : kernel_obstacle(driver.gpus.front(), build);
}

std::string kernel_obstacle(const GpuFacts& gpu, const TorchBuild& build) {
  // Machine code runs on later GPUs of its major version, and the driver compiles PTX for any later GPU.
  std::vector<int> built = architectures(build.nvcc_flags, "code=sm_");
  const std::vector<int> portable = architectures(build.nvcc_flags, "code=compute_");
  const auto is_earlier = [&](int other) { return other <= gpu.capability; };
  const auto runs = [&](int other) { return is_earlier(other) && other / 10 == gpu.capability / 10; };
  if (std::ranges::any_of(built, runs) || std::ranges::any_of(portable, is_earlier)) return "";
  built.insert(built.end(), portable.begin(), portable.end());
  if (built.empty()) return "";

  if (gpu.capability < oldest_published_capability) {
    return concat(gpu_name(gpu), " is older than any that LibTorch supports. Use the CPU, or a later GPU");
  }
  if (const int oldest = std::ranges::min(built); gpu.capability < oldest) {
    return concat(gpu_name(gpu), " is older than ", generation_name(oldest),
                  ", the oldest that this LibTorch for ", cuda_name(build.cuda_version), " supports. ",
                  fetch_libtorch_for("CUDA 12.6"));
  }
  return concat("this LibTorch for ", cuda_name(build.cuda_version), " has no kernels for ", gpu_name(gpu),
                ". ", fetch_libtorch_for("it"),
                ". If that changes nothing, name a later LibTorch in HALFTUNE_TORCH");
}

std::string bf16_obstacle(const GpuFacts& gpu, std::string_view key) {
  if (gpu.is_ampere_or_later()) return "";
  return concat(key, " is bf16, which ", gpu_name(gpu), " lacks: it came with ", generation_name(80),
                R"(. Use "fp16" or "fp32")");
}

std::string fp8_product_obstacle(const GpuFacts& gpu) {
  if (gpu.is_ada_or_later()) return "";
  return concat("precision.matmul is 8bit on an fp8 base, which ", gpu_name(gpu),
                " cannot multiply: that came with ", generation_name(89),
                R"(. Use precision.base = "int8", or precision.matmul = "half")");
}

// The driver does not tell of tensor cores. Of Turing's GPUs, the RTX ones and the T4 have them.
bool has_broken_fp16_convolutions(const GpuFacts& gpu) {
  return gpu.capability == 75 && gpu.name.find("RTX") == std::string::npos && !gpu.name.ends_with(" T4");
}

// WSL2 may refuse from 500 MB in all, and once it has, other calls run out of memory too.
std::int64_t pinning_budget(const DriverFacts& driver) {
  return driver.under_wsl ? std::int64_t{128} << 20U : INT64_MAX;
}

// WSL2 claims to map memory, and then fails to at the first allocation or a later one.
bool allows_expandable_segments(const DriverFacts& driver) {
  return !driver.under_wsl && std::ranges::all_of(driver.gpus, &GpuFacts::maps_memory);
}

}  // namespace halftune
