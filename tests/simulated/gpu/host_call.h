#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace simulated {

// Runs the CPU's kernel on the GPU's bytes. Only its results are counted as the GPU's.
void call_on_host(const c10::OperatorHandle& operation, torch::jit::Stack* stack);

}  // namespace simulated
