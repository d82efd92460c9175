#pragma once

#include <memory>
#include <span>

#include "run/engine.h"

namespace halftune {

// The LibTorch engine. Make it before starting any thread.
std::unique_ptr<Engine> make_engine();

// If the arguments are those with which a run has the GPU's kernels tried, it does that, and gives the exit
// status.
std::optional<int> serve_kernel_trial(std::span<char* const> arguments);

}  // namespace halftune
