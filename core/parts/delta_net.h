#pragma once

#include "nn/layers.h"
#include "nn/ops/delta_rule.h"

namespace halftune {

// A mixer that takes attention's place. Each head keeps a matrix of fixed size, to which every token writes
// what that matrix did not already recall for its key. Inputs and results are [tokens, width].
class GatedDeltaNet {
 public:
  GatedDeltaNet(const Weights& weights, std::int64_t width, const DeltaNetConfig& config,
                double norm_epsilon);

  at::Tensor operator()(const at::Tensor& input, const AttentionReach& texts, const Pass& pass) const;
  // Goes on from the state, and updates it.
  at::Tensor operator()(const at::Tensor& input, DeltaNetState& state, const Pass& pass) const;

 private:
  DeltaWeights weights_in(const Pass& pass) const;

  SlicedLinear inputs_;
  Parameter taps_, log_rates_, biases_, norm_;
  DeltaWeights own_;
  Linear output_;
};

}  // namespace halftune
