#pragma once

#include "nn/ops/products.h"

namespace halftune {

// linear_product for a single token on a CPU, under Inference, with a result of that dtype. It reads the
// weight once, as it is stored. Undefined anywhere else.
at::Tensor token_product(const at::Tensor& input, const ProductWeight& weight, const at::Tensor& bias,
                         const std::vector<LowRankUpdate>& updates, at::ScalarType dtype);

}  // namespace halftune
