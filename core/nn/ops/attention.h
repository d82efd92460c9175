#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

namespace halftune {

// Operands and result are [batch, tokens, heads * head width]. Scores are fp32 in every precision.
at::Tensor attention_product(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads, bool causal = false);

// Which keys a query sees: those of its own text, up to itself.
struct AttentionReach {
  std::vector<std::int64_t> lengths;  // of the texts that the keys hold, one after another
  std::int64_t window = 0;            // above 0: only so many of the latest
};

// Operands and result are [tokens, heads, head width], and several query heads may share a key head. With
// one text, the queries may be only its last tokens. Scores are fp32 in every precision.
at::Tensor causal_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            const AttentionReach& reach);

// In a trace, what a fused kernel takes, for queries that each see so many keys. It keeps the mask, if any.
at::Tensor traced_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            std::int64_t keys, std::int64_t mask_bytes = 0);

}  // namespace halftune
