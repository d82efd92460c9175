#include "parts/delta_net.h"

#include <ATen/ATen.h>

namespace halftune {
namespace {

DeltaWeights delta_weights(const Weights& weights, const DeltaNetConfig& config, double epsilon) {
  const Untraced loading;
  const auto wide = [](const at::Tensor& tensor) { return tensor.to(at::kFloat).contiguous(); };
  DeltaWeights own{.config = config, .epsilon = epsilon};
  own.taps = wide((weights / "conv1d").get("weight", {config.channels(), 1, config.taps}).squeeze(1).t());
  own.rates = wide(weights.get("A_log", {config.value_heads})).exp();
  own.biases = wide(weights.get("dt_bias", {config.value_heads}));
  own.norm = wide((weights / "norm").get("weight", {config.value_width}));
  trace_weight(weights.path(), wide_bytes(own.taps));
  return own;
}

}  // namespace

GatedDeltaNet::GatedDeltaNet(const Weights& weights, std::int64_t width, const DeltaNetConfig& config,
                             double norm_epsilon)
    : inputs_(weights, width,
              {{"in_proj_qkv", config.channels()},
               {"in_proj_z", config.value_heads * config.value_width},
               {"in_proj_b", config.value_heads},
               {"in_proj_a", config.value_heads}},
              Bias::without),
      weights_(delta_weights(weights, config, norm_epsilon)),
      output_(weights / "out_proj", config.value_heads * config.value_width, width, Bias::without) {}

at::Tensor GatedDeltaNet::operator()(const at::Tensor& input, const AttentionReach& texts,
                                     const Pass& pass) const {
  const at::Tensor mixed = delta_rule(DeltaInputs::of(inputs_(input, pass)), weights_, texts);
  return output_(mixed, pass);
}

at::Tensor GatedDeltaNet::operator()(const at::Tensor& input, DeltaNetState& state, const Pass& pass) const {
  return output_(delta_rule(DeltaInputs::of(inputs_(input, pass)), weights_, state), pass);
}

}  // namespace halftune
