#pragma once

#include <ATen/core/Tensor.h>

// From a decoder's [tokens, width] states to its vocabulary, through a frozen [vocabulary, width] weight.
namespace halftune {

// In fp32, and with no gradient. For a few tokens at a time.
at::Tensor vocabulary_logits(const at::Tensor& states, const at::Tensor& weight);

// Each token's cross-entropy, in fp32. It takes the vocabulary in panels, so the logits never exist at once,
// and keeps one vector for each token for the backward pass.
at::Tensor cross_entropies(const at::Tensor& states, const at::Tensor& weight, const at::Tensor& targets);

}  // namespace halftune
