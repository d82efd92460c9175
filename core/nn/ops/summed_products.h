#pragma once

#include <ATen/core/Tensor.h>

namespace halftune {

// scale * left * right. The right matrix may be transposed, and of any floating type.
struct Factors {
  at::Tensor left;  // in the type in which the product is computed
  at::Tensor right;
  double scale = 1;
};

// Their sum with the bias, which may be undefined, rounded once to the dtype. Autograd does not see it.
at::Tensor summed_products(const std::vector<Factors>& terms, const at::Tensor& bias, at::ScalarType dtype);

}  // namespace halftune
