#pragma once

#include "nn/layers.h"

namespace halftune {

class Attention {
 public:
  Attention(const Weights& weights, std::int64_t width, std::int64_t source_width, std::int64_t heads,
            Bias bias = Bias::without);
  at::Tensor operator()(const at::Tensor& tokens, const at::Tensor& source, const Pass& pass) const;

 private:
  Linear query_;
  Linear key_;
  Linear value_;
  Linear output_;
  std::int64_t heads_;
};

}  // namespace halftune
