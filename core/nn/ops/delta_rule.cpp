#include "nn/ops/delta_rule.h"

#include <ATen/ATen.h>

#include "device/transfer.h"
#include "nn/block.h"
#include "nn/ops/delta_rule_paths.h"
#include "nn/ops/rowwise.h"
#include "nn/ops/split.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;

// An override can give the projections different types.
DeltaInputs of_one_type(const DeltaInputs& inputs) {
  Tensors all = inputs.all();
  at::ScalarType dtype = all.front().scalar_type();
  for (const at::Tensor& input : all) dtype = at::promote_types(dtype, input.scalar_type());
  for (at::Tensor& input : all) input = with_contiguous_rows(input.to(dtype));
  return DeltaInputs::of(all);
}

at::Tensor delta_output(const DeltaCall& call, const DeltaKernels& kernels) {
  at::Tensor output = call.inputs.gates.new_empty(call.inputs.gates.sizes());
  if (!output.is_meta()) {
    kernels.run(call, output, {});
    return output;
  }
  // Three products with the memory for each value.
  const auto work = static_cast<double>(6 * output.numel() * call.weights.config.key_width);
  return traced(output, call.inputs.all(),
                {.saved = call.inputs.all(),
                 .forward_scratch = kernels.scratch_bytes(call, false),
                 .backward_scratch = kernels.scratch_bytes(call, true),
                 .work = work});
}

struct FusedDeltaRule : torch::autograd::Function<FusedDeltaRule> {
  struct Memo {
    DeltaWeights weights;
    AttentionReach texts;
    const DeltaKernels* kernels;
    std::vector<GradientPlace> places;
  };

  static at::Tensor forward(AutogradContext* context, at::TensorList inputs, const DeltaCall& call,
                            const DeltaKernels* kernels) {
    context->save_for_backward(inputs.vec());
    remember(context, Memo{call.weights, call.texts, kernels,
                           std::vector<GradientPlace>(inputs.begin(), inputs.end())});
    return delta_output(call, *kernels);
  }

  static Tensors backward(AutogradContext* context, Tensors gradients) {
    const auto& [weights, texts, kernels, places] = remembered<Memo>(context);
    Tensors results;
    results.reserve(places.size() + 2);
    for (const GradientPlace& place : places) results.push_back(place.take());
    kernels->run({DeltaInputs::of(context->get_saved_variables()), weights, texts},
                 with_contiguous_rows(gradients[0]), DeltaInputs::of(results));
    results.resize(places.size() + 2);
    return results;
  }
};

at::Tensor recomputed_delta_rule(const DeltaCall& call) {
  Tensors inputs = call.inputs.all();
  inputs.insert(inputs.end(),
                {call.weights.taps, call.weights.rates, call.weights.biases, call.weights.norm});
  const auto plainly = [config = call.weights.config, epsilon = call.weights.epsilon,
                        texts = call.texts](at::TensorList given) {
    const DeltaWeights weights{config, given[4], given[5], given[6], given[7], epsilon};
    return Tensors{plain_delta_rule({DeltaInputs::of(given), weights, texts})};
  };
  return recomputed(plainly, inputs).front();
}

at::Tensor run_delta_rule(const DeltaCall& call) {
  // The kernels make no gradients for the weights.
  if (at::GradMode::is_enabled() && call.weights.taps.requires_grad()) return recomputed_delta_rule(call);
  const Tensors inputs = call.inputs.all();
  const bool trains = at::GradMode::is_enabled() && torch::autograd::any_variable_requires_grad(inputs);
  for (const DeltaKernels* kernels : {&cpu_delta_kernels, &gpu_delta_kernels}) {
    if (!kernels->take(call)) continue;
    return trains && !inputs[0].is_meta() ? FusedDeltaRule::apply(at::TensorList(inputs), call, kernels)
                                          : delta_output(call, *kernels);
  }
  return trains ? recomputed_delta_rule(call) : plain_delta_rule(call);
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
