#include "nn/layers.h"

#include <ATen/ATen.h>

namespace halftune {
namespace {

LowRankUpdate update_for(const std::string& path, const Pass& pass) {
  const LoraModule* lora = pass.adapter == nullptr ? nullptr : pass.adapter->find(path);
  return lora == nullptr ? LowRankUpdate()
                         : LowRankUpdate{lora->down, lora->up, lora->scale() * pass.strength};
}

// Given fp32 parameters, the CPU's norms keep their statistics in fp32, not in the input's type.
at::Tensor norm_parameter(const at::Tensor& parameter) {
  return parameter.to(product_dtype(parameter.scalar_type(), parameter.device()));
}

}  // namespace

Linear::Linear(const Weights& weights, std::int64_t inputs, std::int64_t outputs, Bias bias)
    : path_(weights.path()),
      weight_(weights.get("weight", {outputs, inputs})),
      bias_(bias == Bias::with ? weights.get("bias", {outputs}) : at::Tensor()) {}

at::Tensor Linear::operator()(const at::Tensor& input, const Pass& pass) const {
  return linear_product(input.to(weight_.scalar_type()), weight_, bias_, update_for(path_, pass));
}

Conv2d::Conv2d(const Weights& weights, std::int64_t inputs, std::int64_t outputs, std::int64_t kernel,
               Window window)
    : path_(weights.path()),
      weight_(weights.get("weight", {outputs, inputs, kernel, kernel})),
      bias_(weights.get("bias", {outputs})),
      window_(window) {}

at::Tensor Conv2d::operator()(const at::Tensor& input, const Pass& pass) const {
  const at::Tensor own = input.to(weight_.scalar_type());
  const LowRankUpdate update = update_for(path_, pass);
  if (weight_.size(2) == 1) {
    return linear_product(own.permute({0, 2, 3, 1}), weight_, bias_, update)
        .permute({0, 3, 1, 2})
        .contiguous(own.suggest_memory_format());
  }
  at::Tensor output = convolution_product(own, weight_, bias_, window_);
  if (!update.down.defined()) return output;
  const at::Tensor reduced = convolution_product(own, update.down, {}, window_);
  // Scaling the small matrix spares a pass over the activations.
  return output + convolution_product(reduced, update.up * update.scale, {}, {});
}

GroupNorm::GroupNorm(const Weights& weights, std::int64_t groups, std::int64_t channels, double epsilon)
    : weight_(weights.get("weight", {channels})),
      bias_(weights.get("bias", {channels})),
      groups_(groups),
      epsilon_(epsilon) {}

at::Tensor GroupNorm::operator()(const at::Tensor& input) const {
  return at::group_norm(input.to(weight_.scalar_type()), groups_, norm_parameter(weight_),
                        norm_parameter(bias_), epsilon_);
}

LayerNorm::LayerNorm(const Weights& weights, std::int64_t width)
    : weight_(weights.get("weight", {width})), bias_(weights.get("bias", {width})) {}

at::Tensor LayerNorm::operator()(const at::Tensor& input) const {
  return at::layer_norm(input.to(weight_.scalar_type()), weight_.sizes(), norm_parameter(weight_),
                        norm_parameter(bias_), 1e-5);
}

}  // namespace halftune
