#pragma once

#include <ATen/core/Tensor.h>

namespace halftune {

// Operands and result are [batch, tokens, heads * head width]. Scores are fp32 in every precision.
at::Tensor attention_product(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads, bool causal = false);

}  // namespace halftune
