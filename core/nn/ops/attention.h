#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

namespace halftune {

// Operands and result are [batch, tokens, heads * head width]. Scores are fp32 in every precision. Narrower
// keys and values have fewer heads, each of which serves several of the queries'.
at::Tensor attention_product(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads, bool causal = false);

// Which keys a query sees: those of its own text, up to itself.
struct AttentionReach {
  std::vector<std::int64_t> lengths;  // of the texts that the keys hold, one after another
  std::int64_t window = 0;            // above 0: only so many of the latest
  // For work that is replayed on other texts: where each starts and the last ends, in int32 on the device.
  // Texts may then be empty, and `lengths` is one number that none of them passes.
  at::Tensor starts;
};

// Whether a reach may have starts there.
bool takes_text_starts(at::Device device);
// Those of texts of these lengths, on the host.
at::Tensor text_starts(const std::vector<std::int64_t>& lengths);

// Operands and result are [tokens, heads, head width], and several query heads may share a key head. With
// one text, the queries may be only its last tokens. Scores are fp32 in every precision.
at::Tensor causal_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            const AttentionReach& reach);

}  // namespace halftune
