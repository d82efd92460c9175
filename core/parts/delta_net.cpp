#include "parts/delta_net.h"

#include <ATen/ATen.h>

namespace halftune {

GatedDeltaNet::GatedDeltaNet(const Weights& weights, std::int64_t width, const DeltaNetConfig& config,
                             double norm_epsilon)
    : inputs_(weights, width,
              {{"in_proj_qkv", config.channels()},
               {"in_proj_z", config.value_heads * config.value_width},
               {"in_proj_b", config.value_heads},
               {"in_proj_a", config.value_heads}},
              Bias::without),
      taps_(Parameter::plain(weights / "conv1d", "weight", {config.channels(), 1, config.taps})),
      log_rates_(Parameter::plain(weights, "A_log", {config.value_heads})),
      biases_(Parameter::plain(weights, "dt_bias", {config.value_heads})),
      norm_(Parameter::plain(weights / "norm", "weight", {config.value_width})),
      own_{.config = config, .epsilon = norm_epsilon},
      output_(weights / "out_proj", config.value_heads * config.value_width, width, Bias::without) {
  const Untraced loading;
  own_ = weights_in({});
  trace_weight(weights.path(), wide_bytes(own_.taps));
}

DeltaWeights GatedDeltaNet::weights_in(const Pass& pass) const {
  if (own_.taps.defined() && !taps_.is_tuned(pass)) return own_;
  const auto wide = [](const at::Tensor& tensor) { return tensor.to(at::kFloat).contiguous(); };
  DeltaWeights weights = own_;
  weights.taps = wide(taps_.in(pass).squeeze(1).t());
  weights.rates = wide(log_rates_.in(pass)).exp();
  weights.biases = wide(biases_.in(pass));
  weights.norm = wide(norm_.in(pass));
  return weights;
}

at::Tensor GatedDeltaNet::operator()(const at::Tensor& input, const AttentionReach& texts,
                                     const Pass& pass) const {
  const at::Tensor mixed = delta_rule(DeltaInputs::of(inputs_(input, pass)), weights_in(pass), texts);
  return output_(mixed, pass);
}

at::Tensor GatedDeltaNet::operator()(const at::Tensor& input, DeltaNetState& state, const Pass& pass) const {
  return output_(delta_rule(DeltaInputs::of(inputs_(input, pass)), weights_in(pass), state), pass);
}

}  // namespace halftune
