#pragma once

#include "nn/ops/delta_rule.h"

// The ways in which delta_rule is computed. All take the tokens in chunks. With S the memory before a chunk,
// and D[i, j] the share of what token j wrote that is left at token i:
//   N = (I + strictly lower(b K K' * D))^-1 b (V - e K S)   what each token writes
//   O = e Q S + (Q K' * D) N
//   S = e[last] S + K' f N
// Here b, e and f scale rows: by how much the token writes, by what is left of S at it, and by D[last, it].
namespace halftune {

struct DeltaCall {
  DeltaInputs inputs;  // of one type, and with contiguous rows
  DeltaWeights weights;
  AttentionReach texts;
  // If there is one, it is read and updated, and `mixed` starts with the inputs of the earlier taps.
  at::Tensor memory;

  std::int64_t tokens() const { return inputs.gates.size(0); }
  // As an AttentionReach's, and undefined for a lone text.
  at::Tensor starts() const;
};

// By LibTorch alone. Its shapes do not depend on the texts, so it can be replayed.
at::Tensor plain_delta_rule(const DeltaCall& call);

struct DeltaKernels {
  bool (*take)(const DeltaCall&);
  // Writes the output. Given places for the inputs' gradients, it reads the output's instead.
  void (*run)(const DeltaCall&, const at::Tensor& output, const DeltaInputs& gradients);
  std::int64_t (*scratch_bytes)(const DeltaCall&, bool backward);
};
extern const DeltaKernels cpu_delta_kernels, gpu_delta_kernels;

}  // namespace halftune
