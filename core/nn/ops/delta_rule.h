#pragma once

#include "formats/delta_net_config.h"
#include "nn/ops/attention.h"

// All that lies between a gated delta-net's projections: the causal convolution with its SiLU, the norms of
// queries and keys, the gated delta rule, and the gated norm. Only the inputs are kept for the backward pass.
namespace halftune {

// They are fp32 and contiguous. If they train, the rule is computed by LibTorch alone.
struct DeltaWeights {
  DeltaNetConfig config;
  at::Tensor taps;           // [taps, channels], the oldest token's first
  at::Tensor rates, biases;  // of each value head's decay, exp(-rate * softplus(input + bias))
  at::Tensor norm;           // [value width]
  double epsilon = 0;
};

// A row for each token.
struct DeltaInputs {
  at::Tensor mixed;  // all queries, all keys and all values, before the convolution
  at::Tensor gates;  // of the output
  // For each value head, before their activations: how much of the token is written, and of the past is lost.
  at::Tensor writes, decays;

  static DeltaInputs of(at::TensorList all) { return {all[0], all[1], all[2], all[3]}; }
  std::vector<at::Tensor> all() const { return {mixed, gates, writes, decays}; }
};

// What a delta-net remembers of one text. The first call makes the tensors, and later ones update them in
// place. It cannot go back to an earlier token, so a caller that may have to keeps a clone.
struct DeltaNetState {
  at::Tensor memory;  // [value heads, key width, value width], in fp32
  at::Tensor inputs;  // the convolution's last [taps - 1, channels]

  DeltaNetState clone() const {
    return memory.defined() ? DeltaNetState{memory.clone(), inputs.clone()} : DeltaNetState();
  }
};

// Each text starts afresh. The result is as wide as the gates.
at::Tensor delta_rule(const DeltaInputs& inputs, const DeltaWeights& weights, const AttentionReach& texts);

// For the next tokens of one text, without gradients.
at::Tensor delta_rule(const DeltaInputs& inputs, const DeltaWeights& weights, DeltaNetState& state);

}  // namespace halftune
