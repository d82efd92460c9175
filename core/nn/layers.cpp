#include "nn/layers.h"

#include <ATen/ATen.h>

namespace halftune {
namespace {

const LoraModule* lora_for(const std::string& path, const Pass& pass) {
  return pass.adapter == nullptr ? nullptr : pass.adapter->find(path);
}

// Scaling the small matrix spares a pass over the activations.
at::Tensor scaled_up(const LoraModule& lora, const Pass& pass) {
  const double scale = lora.scale() * pass.strength;
  return scale == 1 ? lora.up : lora.up * scale;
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
  const at::Tensor own = input.to(weight_.scalar_type());
  at::Tensor output = linear_product(own, weight_, bias_);
  const LoraModule* lora = lora_for(path_, pass);
  if (lora == nullptr) return output;
  return output + linear_product(linear_product(own, lora->down), scaled_up(*lora, pass));
}

Conv2d::Conv2d(const Weights& weights, std::int64_t inputs, std::int64_t outputs, std::int64_t kernel,
               Window window)
    : path_(weights.path()),
      weight_(weights.get("weight", {outputs, inputs, kernel, kernel})),
      bias_(weights.get("bias", {outputs})),
      window_(window) {}

at::Tensor Conv2d::operator()(const at::Tensor& input, const Pass& pass) const {
  const at::Tensor own = input.to(weight_.scalar_type());
  at::Tensor output = convolution_product(own, weight_, bias_, window_);
  const LoraModule* lora = lora_for(path_, pass);
  if (lora == nullptr) return output;
  const at::Tensor reduced = convolution_product(own, lora->down, {}, window_);
  return output + convolution_product(reduced, scaled_up(*lora, pass), {}, {});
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
