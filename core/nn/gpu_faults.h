#pragma once

#include <c10/core/Device.h>

#include "base/error.h"
#include "base/files.h"

// After a fault, such as an illegal address, CUDA refuses all work until the process ends. So a GPU first
// meets our kernels in a process of their own, and a part that makes it fault is recorded and never run
// again.
namespace halftune {

// What that process is called with, before the device's name, and how it ends after a fault.
inline constexpr const char* kernel_trial_flag = "--try-kernels";
inline constexpr int exit_after_fault = 3;

// Thrown once the fault is recorded.
struct GpuFault : RunError {
  using RunError::RunError;
};

bool has_faulted(c10::Device gpu);

// Exists if that part, as it is now, has made this kind of GPU fault.
fs::path fault_record(const char* part, c10::Device gpu);

// Once for these kernels and this kind of GPU. If that process cannot be run, it is left at that.
void look_for_faults(c10::Device gpu);

}  // namespace halftune
