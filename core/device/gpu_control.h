#pragma once

#include <dlfcn.h>

#include "base/process.h"
#include "device/cuda/controls.h"

namespace halftune {

// One of the functions of device/cuda/controls.h. Null on a CPU, and in a build that had no CUDA headers.
// Another accelerator's library may bring its own.
template <typename Function>
Function* gpu_control(c10::Device device, const char* name) {
  if (device.is_cpu()) return nullptr;
  if (device.is_cuda()) ::dlopen(plugin_path("cuda-controls.so").c_str(), RTLD_NOW | RTLD_GLOBAL);
  return reinterpret_cast<Function*>(::dlsym(RTLD_DEFAULT, name));
}

}  // namespace halftune
