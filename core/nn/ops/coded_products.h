#pragma once

#include "nn/storage/weight_store.h"
#include "nn/trace.h"

// A linear layer's products that read a quantised weight's codes, and never write out its values. Under
// precision.matmul = "8bit" the activations are quantised too, a row at a time. Apart from that, a GPU has a
// kernel for a few tokens. Operands are matrices, results have their dtype, and autograd does not see them.
namespace halftune {

// Whether the rest is for that input. The store may be null.
bool multiplies_codes(const at::Tensor& input, const Store& weight);

// An fp32 meta tensor of the weight's shape, which takes no memory in a trace either.
at::Tensor coded_shape(const Store& weight);

// The bias may be undefined.
at::Tensor coded_product(const at::Tensor& input, const Store& weight, const at::Tensor& bias);
at::Tensor coded_input_gradient(const at::Tensor& gradient, const Store& weight);

// Their scratch and work.
Cost coded_product_cost(const at::Tensor& input, const Store& weight);

}  // namespace halftune
