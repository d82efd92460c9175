#pragma once

#include "nn/ops/products.h"

// Between a decoder's [tokens, width] states and its vocabulary, through a frozen [vocabulary, width] weight
// and any update to it.
namespace halftune {

// In fp32, and with no gradient. For a few tokens at a time.
at::Tensor vocabulary_logits(const at::Tensor& states, const ProductWeight& head,
                             const LowRankUpdate& update = {});

// cap * tanh(logits / cap), in place. A cap of 0 is none.
at::Tensor soft_capped(const at::Tensor& logits, double cap);

// Each token's cross-entropy, in fp32. It takes the vocabulary in panels, so the logits never exist at once,
// and keeps one vector for each token for the backward pass. A target of -1 has a loss of 0, and gives no
// gradient.
at::Tensor cross_entropies(const at::Tensor& states, const at::Tensor& weight, const at::Tensor& targets,
                           const LowRankUpdate& update = {}, double cap = 0);

}  // namespace halftune
