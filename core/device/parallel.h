#pragma once

#include <cstdint>
#include <functional>
#include <thread>

namespace halftune {

// Runs the tasks 0 to count - 1 on LibTorch's threads, each as a thread comes free. Tensor operations inside
// a task stay on its thread, where the caller's gradient mode does not hold.
void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task);

// OpenMP's threads spin while they wait for each other. That is fastest on free cores, but beside a busy
// program a spinning thread uses up the time that the others need. While the result lives, they sleep instead
// whenever `is_crowded`, which is asked four times a second.
std::jthread throttle_spinning(std::function<bool()> is_crowded);

// Each call tells whether, since the last, other programs left too few cores for that many threads.
std::function<bool()> crowding_probe(std::int64_t threads);

}  // namespace halftune
