#pragma once

#include <optional>

#include "nn/layers.h"

namespace halftune {

struct ResnetShape {
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  std::int64_t groups = 0;
  double epsilon = 0;
  std::int64_t time_width = 0;
};

class Resnet {
 public:
  Resnet(const Weights& weights, const ResnetShape& shape);
  // The time embedding has had its SiLU.
  at::Tensor operator()(const at::Tensor& input, const at::Tensor& time, const Pass& pass) const;

 private:
  GroupNorm norm1_;
  Conv2d conv1_;
  GroupNorm norm2_;
  Conv2d conv2_;
  Linear time_projection_;
  std::optional<Conv2d> shortcut_;
};

// [batch, channels, height, width] to [batch, height * width, channels], and back to the size of `like`.
at::Tensor to_tokens(const at::Tensor& map);
at::Tensor to_map(const at::Tensor& tokens, const at::Tensor& like);

}  // namespace halftune
