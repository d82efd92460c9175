#include "parts/attention.h"

#include <ATen/ATen.h>

#include "nn/ops/attention.h"

namespace halftune {

Attention::Attention(const Weights& weights, std::int64_t width, std::int64_t source_width,
                     std::int64_t heads, Bias bias)
    : query_(weights / "to_q", width, width, bias),
      key_(weights / "to_k", source_width, width, bias),
      value_(weights / "to_v", source_width, width, bias),
      output_(weights / "to_out.0", width, width),
      heads_(heads) {}

at::Tensor Attention::operator()(const at::Tensor& tokens, const at::Tensor& source, const Pass& pass) const {
  const at::Tensor query = query_(tokens, pass);
  const at::Tensor key = key_(source, pass);
  const at::Tensor value = value_(source, pass);
  return output_(attention_product(query, key, value, heads_), pass);
}

}  // namespace halftune
