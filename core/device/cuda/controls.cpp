#include "device/cuda/controls.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

double halftune_exchange_memory_share(c10::DeviceIndex gpu, double share) {
  const double earlier = c10::cuda::CUDACachingAllocator::getMemoryFraction(gpu);
  c10::cuda::CUDACachingAllocator::setMemoryFraction(share, gpu);
  return earlier;
}

void halftune_warn_of_waits(bool warn) {
  using c10::cuda::SyncDebugMode;
  c10::cuda::warning_state().set_sync_debug_mode(warn ? SyncDebugMode::L_WARN : SyncDebugMode::L_DISABLED);
}
