#include "nn/ops/delta_rule.h"

#include <ATen/ATen.h>

#include "device/transfer.h"
#include "nn/block.h"
#include "nn/ops/delta_rule_paths.h"
#include "nn/ops/rowwise.h"

namespace halftune {
namespace {

DeltaInputs delta_inputs(at::TensorList all) { return {all[0], all[1], all[2], all[3]}; }

// An override can give the projections different types.
DeltaInputs of_one_type(const DeltaInputs& inputs) {
  Tensors all = inputs.all();
  at::ScalarType dtype = all.front().scalar_type();
  for (const at::Tensor& input : all) dtype = at::promote_types(dtype, input.scalar_type());
  for (at::Tensor& input : all) input = with_contiguous_rows(input.to(dtype));
  return delta_inputs(all);
}

at::Tensor run_delta_rule(const DeltaCall& call) {
  const Tensors inputs = call.inputs.all();
  if (!at::GradMode::is_enabled() || !torch::autograd::any_variable_requires_grad(inputs))
    return plain_delta_rule(call);
  const auto plainly = [weights = call.weights, texts = call.texts](at::TensorList given) {
    return Tensors{plain_delta_rule({delta_inputs(given), weights, texts})};
  };
  return recomputed(plainly, inputs).front();
}

}  // namespace

at::Tensor DeltaCall::starts() const {
  if (texts.starts.defined() || texts.lengths.size() == 1) return texts.starts;
  return uploaded(text_starts(texts.lengths), inputs.gates.device());
}

at::Tensor delta_rule(const DeltaInputs& inputs, const DeltaWeights& weights, const AttentionReach& texts) {
  return run_delta_rule({of_one_type(inputs), weights, texts});
}

at::Tensor delta_rule(const DeltaInputs& inputs, const DeltaWeights& weights, DeltaNetState& state) {
  const at::NoGradGuard no_grad;
  const DeltaNetConfig& config = weights.config;
  DeltaInputs own = of_one_type(inputs);
  const std::int64_t tokens = own.mixed.size(0);
  if (!state.memory.defined()) {
    state.memory =
        own.mixed.new_zeros({config.value_heads, config.key_width, config.value_width}, at::kFloat);
    state.inputs = own.mixed.new_zeros({config.taps - 1, config.channels()});
  }
  own.mixed = at::cat({state.inputs, own.mixed});
  state.inputs.copy_(own.mixed.slice(0, tokens));
  return run_delta_rule({own, weights, {{tokens}}, state.memory});
}

}  // namespace halftune
