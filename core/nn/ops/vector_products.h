#pragma once

#include "nn/ops/products.h"

namespace halftune {

// summed_products for a single token, in one launch. Undefined where a library's products are to be used.
at::Tensor vector_products(const std::vector<Factors>& terms, const at::Tensor& bias, at::ScalarType dtype);

}  // namespace halftune
