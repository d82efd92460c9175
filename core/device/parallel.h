#pragma once

#include <cstdint>
#include <functional>

namespace halftune {

// Runs the tasks 0 to count - 1 on LibTorch's threads, each as a thread comes free. Tensor operations inside
// a task stay on its thread, where the caller's gradient mode does not hold.
void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task);

}  // namespace halftune
