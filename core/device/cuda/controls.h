#pragma once

#include <c10/core/Device.h>

#include <array>
#include <functional>

// All of lib/halftune/cuda-controls.so: what LibTorch offers only through CUDA's headers. It links LibTorch's
// CUDA half, so like that it is loaded only where it is needed.
namespace halftune {

struct KernelLaunch {
  void* kernel;
  std::array<unsigned, 3> blocks;
  unsigned threads;
  const void* arguments;  // its one parameter
  std::size_t bytes;      // of that
};

// Graphs that take their temporaries from the same memory. That is given back only when they all go.
class GraphPool {
 public:
  virtual ~GraphPool() = default;

  // What is queued on the current stream between these is recorded, and not run. Call both, whatever fails.
  virtual void begin_capture() = 0;
  // The result queues the recorded work, for as long as the pool lives.
  virtual std::function<void()> end_capture() = 0;
};

}  // namespace halftune

extern "C" {

// Limits the allocator to that share of the GPU's memory. Returns the earlier share.
double halftune_exchange_memory_share(c10::DeviceIndex gpu, double share);

// Makes LibTorch warn whenever an operation waits for a GPU.
void halftune_warn_of_waits(bool warn);

// From machine code for that GPU, which must stay where it is.
void* halftune_load_kernel(c10::DeviceIndex gpu, const char* code, const char* name);
// On the current stream.
void halftune_launch(c10::DeviceIndex gpu, const halftune::KernelLaunch& launch);

// For the current GPU. The caller owns it.
halftune::GraphPool* halftune_new_graph_pool();
}
