#pragma once

#include <c10/core/Device.h>

// All of lib/halftune/cuda-controls.so: what LibTorch offers only through CUDA's headers. It links LibTorch's
// CUDA half, so like that it is loaded only where it is needed.
extern "C" {

// Limits the allocator to that share of the GPU's memory. Returns the earlier share.
double halftune_exchange_memory_share(c10::DeviceIndex gpu, double share);

// Makes LibTorch warn whenever an operation waits for a GPU.
void halftune_warn_of_waits(bool warn);
}
