#include "parts/resnet.h"

#include <ATen/ATen.h>

namespace halftune {

Resnet::Resnet(const Weights& weights, const ResnetShape& shape)
    : norm1_(weights / "norm1", shape.groups, shape.inputs, shape.epsilon, After::silu),
      conv1_(weights / "conv1", shape.inputs, shape.outputs, 3),
      norm2_(weights / "norm2", shape.groups, shape.outputs, shape.epsilon, After::silu),
      conv2_(weights / "conv2", shape.outputs, shape.outputs, 3),
      time_projection_(weights / "time_emb_proj", shape.time_width, shape.outputs) {
  if (shape.inputs != shape.outputs) {
    shortcut_.emplace(weights / "conv_shortcut", shape.inputs, shape.outputs, 1);
  }
}

at::Tensor Resnet::operator()(const at::Tensor& input, const at::Tensor& time, const Pass& pass) const {
  // Nested calls would keep more maps alive.
  at::Tensor hidden = conv1_(norm1_(input, pass), pass);
  hidden = norm2_(std::move(hidden), pass, time_projection_(time, pass));
  hidden = conv2_(hidden, pass);
  return (shortcut_ ? (*shortcut_)(input, pass) : input) + hidden;
}

at::Tensor to_tokens(const at::Tensor& map) { return map.permute({0, 2, 3, 1}).flatten(1, 2).contiguous(); }

at::Tensor to_map(const at::Tensor& tokens, const at::Tensor& like) {
  return tokens.unflatten(1, {like.size(2), like.size(3)})
      .permute({0, 3, 1, 2})
      .contiguous(like.suggest_memory_format());
}

}  // namespace halftune
