#pragma once

#include "nn/layers.h"

namespace halftune {

class SelfAttention {
 public:
  SelfAttention(const Weights& weights, std::int64_t width, std::int64_t heads, Bias bias = Bias::without);
  at::Tensor operator()(const at::Tensor& tokens, const Pass& pass) const;

 private:
  SlicedLinear qkv_;
  Linear output_;
  std::int64_t heads_;
};

}  // namespace halftune
