#include "nn/ops/zero_keys.h"

#include <ATen/ATen.h>

#include "nn/ops/attention.h"
#include "nn/ops/cpu_kernels.h"
#include "nn/remakeable.h"

namespace halftune {

at::Tensor attention_with_zero_keys(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                    std::int64_t heads, std::int64_t zero_keys) {
  const auto is_bf16 = [](const at::Tensor& tokens) { return tokens.scalar_type() == at::kBFloat16; };
  if (is_bf16(query) && is_bf16(key) && is_bf16(value) && paired_attention_pays(query, key, heads, zero_keys))
    return paired_attention(query.contiguous(), key.contiguous(), value.contiguous(), heads, zero_keys);
  const auto padded = [=](at::TensorList own) {
    return at::cat({own[0], own[0].new_zeros({own[0].size(0), zero_keys, own[0].size(2)})}, 1);
  };
  const at::Tensor all_keys = remakeable({key}, padded);
  return attention_product(query, all_keys, remakeable({value}, padded), heads);
}

}  // namespace halftune
