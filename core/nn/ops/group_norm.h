#pragma once

#include <ATen/core/Tensor.h>

namespace halftune {

enum class After { nothing, silu };

struct GroupNorming {
  std::int64_t groups = 0;
  double epsilon = 0;
  at::ScalarType dtype = at::kFloat;  // of the output
  at::Tensor weight, bias;
  at::Tensor offset;  // [batch, channels], which is added first. It may be undefined.
  After after = After::nothing;
};

// The kernel keeps the map's layout, and only the map for the backward pass. LibTorch's keeps what SiLU is
// given too, and on a GPU undoes channels-last.
at::Tensor group_norm(at::Tensor map, const GroupNorming& norm);

}  // namespace halftune
