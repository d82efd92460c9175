#pragma once

#include "nn/precision.h"

namespace halftune {

// How a run uses the machine. Resolved once, stored in each checkpoint and reused on resuming.
struct RunPlan {
  at::Device device = at::kCPU;
  std::int64_t threads = 0;
  bool recompute = false;
  PrecisionPlan precision;
  std::int64_t processes = 1;
};

}  // namespace halftune
