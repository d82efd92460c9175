#pragma once

#include <ATen/core/Tensor.h>

// The operations that multiply and accumulate. Each computes in product_dtype, returns its input's dtype,
// and keeps no converted copy for the backward pass. A weight may be an fp32 trainable while the input is
// half; its gradient is then fp32. A bias may be undefined, and is always frozen.
namespace halftune {

struct Window {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
};

at::Tensor linear_product(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias = {});
at::Tensor convolution_product(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                               Window window);

// Operands and result are [batch, tokens, heads * head width]. Scores are fp32 in every precision.
at::Tensor attention_product(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads, bool causal = false);

}  // namespace halftune
