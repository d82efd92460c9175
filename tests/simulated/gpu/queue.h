#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <functional>

// Every kernel and copy passes through here, where it is counted, and recorded if a graph is being captured.
namespace simulated {

using Stack = torch::jit::Stack;
using BoxedCall = void (*)(const c10::OperatorHandle&, Stack*);

// An operation for which CUDA launches so many kernels.
void queue_operation(const c10::OperatorHandle& operation, Stack* stack, BoxedCall call, int launches);

// One of our own kernels, which knows only addresses.
void queue_kernel(const std::function<void()>& run);

template <auto Function, int Launches>
void queue_function(const c10::OperatorHandle& operation, Stack* stack) {
  const BoxedCall call = [](const c10::OperatorHandle& own, Stack* arguments) {
    static const auto kernel = c10::KernelFunction::makeFromUnboxedRuntimeFunction(Function);
    kernel.callBoxed(own, {}, arguments);
  };
  queue_operation(operation, stack, call, Launches);
}

// For library.impl, from a function of the operation's own signature.
template <auto Function, int Launches>
torch::CppFunction queued() {
  return torch::CppFunction::makeFromBoxedFunction<&queue_function<Function, Launches>>();
}

// Whether the test has asked, in SIMULATED_GPU_BROKEN, that this go wrong.
bool is_broken(std::string_view name);

}  // namespace simulated
