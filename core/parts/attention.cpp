#include "parts/attention.h"

#include <ATen/ATen.h>

#include "nn/ops/attention.h"

namespace halftune {

SelfAttention::SelfAttention(const Weights& weights, std::int64_t width, std::int64_t heads, Bias bias)
    : qkv_(weights, width, {{"to_q", width}, {"to_k", width}, {"to_v", width}}, bias),
      output_(weights / "to_out.0", width, width),
      heads_(heads) {}

at::Tensor SelfAttention::operator()(const at::Tensor& tokens, const Pass& pass) const {
  const std::vector<at::Tensor> qkv = qkv_(tokens, pass);
  return output_(attention_product(qkv[0], qkv[1], qkv[2], heads_), pass);
}

}  // namespace halftune
