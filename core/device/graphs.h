#pragma once

#include <memory>

#include "device/cuda/controls.h"

namespace halftune {

// Queues recorded work again, on the same addresses and with the same numbers from the host.
using Replay = std::function<void()>;

// CUDA graphs that share the memory of their temporaries. Eager work cannot use that memory, and what one
// graph leaves in it is lost when another is replayed.
class Graphs {
 public:
  static bool exist_on(c10::Device device);

  // Whether this thread holds some.
  static bool are_held();

  explicit Graphs(c10::Device device);
  Graphs(const Graphs&) = delete;
  Graphs& operator=(const Graphs&) = delete;
  // Waits for the GPU.
  ~Graphs();

  // Records the work, which does not run. It must have run eagerly at those shapes, and may neither wait for
  // the GPU nor upload. If this throws, drop the graphs.
  Replay capture(const std::function<void()>& work);

 private:
  c10::Device device_;
  std::unique_ptr<GraphPool> pool_;
};

// In this thread.
bool is_capturing();

// Moves this thread's work on the GPU off the default stream, on which nothing can be captured.
void use_own_stream(c10::Device device);

}  // namespace halftune
