#pragma once

#include <c10/core/Stream.h>

#include "tests/simulated/gpu/memory.h"
#include "tests/simulated/gpu/queue.h"

// CUDA's graphs: operations are recorded with their addresses and the host's numbers, and run again on those.
// The capture itself must seem to compute nothing, so what it wrote is taken back or spoiled.
namespace simulated {

class Capture {
 public:
  // Null unless one is under way.
  static Capture* current();

  virtual ~Capture() = default;

  virtual void run(const c10::OperatorHandle& operation, Stack* stack, BoxedCall call, int launches) = 0;
  virtual void run(const std::function<void()>& kernel) = 0;

  // Before it may be written to.
  virtual void note_use(const std::shared_ptr<Memory>& memory) = 0;
  virtual void note_new(const std::shared_ptr<Memory>& memory) = 0;
  // A stream waits for an event, which lies at that position in the queue.
  virtual void note_link(c10::StreamId waiting, c10::StreamId awaited, std::int64_t position) = 0;
};

// Call before any work outside a capture.
void spoil_captured_results();

}  // namespace simulated
