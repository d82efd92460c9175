#pragma once

#include <ATen/core/Tensor.h>

#include "nn/ops/attention.h"

// The CPU kernels of our own that products and attention choose where they pay.
namespace halftune {

// Winograd F(4x4, 3x3): a 3x3 convolution, stride 1, padded by 1, in a quarter of the multiplications.
// Operands may be of any floating type. The arithmetic is fp32, and the result has the input's type.
// The transforms have to be repaid by enough channels.
bool winograd_pays(const at::Tensor& input, const at::Tensor& weight);

// What either direction needs beside those two maps.
std::int64_t winograd_bytes(const at::Tensor& input, const at::Tensor& output);

at::Tensor winograd_convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias);
at::Tensor winograd_input_gradient(const at::Tensor& output_gradient, const at::Tensor& weight);

// Operands are [batch, tokens, heads * head width], of one type, and keys may have fewer heads. With a first
// key for each query, the queries are the last tokens, and each sees from that key to its own.
bool blocked_attention_pays(const at::Tensor& query, std::int64_t heads);

at::Tensor blocked_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                             std::int64_t heads, const std::vector<std::int64_t>& first_keys = {});

// What causal_attention is on a CPU.
at::Tensor blockwise_causal_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                      const AttentionReach& reach);

// Attention with no mask, in bf16 products. The zero keys are as for attention_with_zero_keys.
bool paired_attention_pays(const at::Tensor& query, const at::Tensor& key, std::int64_t heads,
                           std::int64_t zero_keys = 0);

at::Tensor paired_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            std::int64_t heads, std::int64_t zero_keys = 0);

}  // namespace halftune
