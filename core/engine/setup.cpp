#include "engine/setup.h"

#include "base/strings.h"
#include "device/cuda_loading.h"
#include "device/device.h"

namespace halftune {
namespace {

// Empty if none does.
std::string key_that_asks_for_bf16(const PrecisionSettings& precision) {
  if (precision.floating() == Precision::bf16) {
    return precision.quantisation() == Quantisation::none ? "precision.base" : "precision.compute";
  }
  for (const auto& [module, storage] : precision.overrides) {
    if (storage == Precision::bf16) return concat(module, " in precision.overrides");
  }
  return "";
}

}  // namespace

void require_capable_device(const std::string& name, const PrecisionSettings& precision,
                            std::int64_t local_rank) {
  require_capable_gpu(name, local_rank, key_that_asks_for_bf16(precision),
                      precision.matmul == Matmul::eight_bit && precision.base == BasePrecision::fp8);
}

c10::Device set_up_device(const std::string& name, const PrecisionSettings& precision,
                          std::int64_t local_rank) {
  require_capable_device(name, precision, local_rank);
  const c10::Device device = choose_device(name, local_rank);
  allow_tf32(device, precision.tf32);
  return device;
}

std::unique_ptr<MemoryCap> cap_memory(c10::Device device, std::optional<double> limit_gib, Channel& channel) {
  if (device.is_cpu()) return nullptr;
  const std::int64_t limit = limit_gib ? static_cast<std::int64_t>(*limit_gib * 0x1p30) : INT64_MAX;
  auto cap = std::make_unique<MemoryCap>(device, std::min(limit, usable_memory(device)));
  if (limit_gib && !cap->holds()) {
    channel.warn(
        "train.memory_limit_gib shapes the plan, but nothing holds the GPU to it, since this build had no "
        "CUDA headers. Build Halftune in an empty build folder, with a CUDA toolkit named in CUDA_HOME.");
  }
  return cap;
}

}  // namespace halftune
