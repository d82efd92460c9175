#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace halftune {

// scale * transpose(wide) * thin, as the gradient of a LoRA's matrix is. Both have a row for each token.
struct ThinFactors {
  at::Tensor wide;
  at::Tensor thin;  // in the type in which the product is computed
  double scale = 1;
  bool transposed = false;  // whether the result has a row for each of the thin matrix's columns
};

// Each is fp32 and contiguous, and may be a view. All the factors have the same rows. Autograd does not see
// it.
std::vector<at::Tensor> thin_products(const std::vector<ThinFactors>& all);

}  // namespace halftune
