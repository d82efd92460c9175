#pragma once

#include <string>

namespace halftune {

struct CudaSupport {
  bool driver_present = false;
  std::string obstacle;  // why CUDA cannot be used; empty if it can
};

// The first call loads LibTorch's CUDA half, where there is an NVIDIA driver. Linking it instead would add
// seconds and hundreds of megabytes to every start on a machine without a card.
const CudaSupport& cuda_support();

}  // namespace halftune
