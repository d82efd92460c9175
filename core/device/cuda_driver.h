#pragma once

#include <optional>

#include "device/cuda_facts.h"

namespace halftune {

// Loads the NVIDIA driver's library and NVML, and asks them. Unset if there is no driver. It makes no context
// on a GPU, and works with drivers and GPUs that LibTorch does not.
std::optional<DriverFacts> ask_driver();

}  // namespace halftune
