#pragma once

#include <ATen/ATen.h>

#include <cmath>

namespace halftune {

// The features of timesteps: [count] to [count, width], cosines first.
inline at::Tensor sinusoids(const at::Tensor& values, std::int64_t width) {
  const std::int64_t half = width / 2;
  const at::Tensor frequencies = at::exp(at::arange(half, values.options()) * -std::log(10000.0) / half);
  const at::Tensor angles = values.unsqueeze(1) * frequencies;
  return at::cat({angles.cos(), angles.sin()}, 1);
}

}  // namespace halftune
