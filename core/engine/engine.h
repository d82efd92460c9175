#pragma once

#include <memory>
#include <span>

#include "run/engine.h"
#include "run/machine.h"

namespace halftune {

// The LibTorch engine. Make it before starting any thread.
std::unique_ptr<Engine> make_engine();

// If the arguments are those with which a run has the GPU's kernels tried, it does that, and gives the exit
// status.
std::optional<int> serve_kernel_trial(std::span<char* const> arguments);

// Takes none of a CUDA GPU's memory, which another process's run may need. Call make_engine first.
Machine machine_with(const std::string& device_name);
inline Machine this_machine() { return machine_with("auto"); }

}  // namespace halftune
