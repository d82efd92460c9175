#pragma once

#include <ATen/core/Tensor.h>

// Attention with no mask, through the CPU kernel of our own. Operands are [batch, tokens, heads * head
// width], of one type.
namespace halftune {

bool blocked_attention_pays(const at::Tensor& query, std::int64_t heads);

at::Tensor blocked_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads);

}  // namespace halftune
