#pragma once

#include "families/flow/model.h"

namespace halftune::anima {

// A text holds the text encoder's ids, and then those of T5's vocabulary, each as this gives it.
constexpr std::int64_t as_t5_id(std::int64_t id) { return -1 - id; }

// The transformer attends to so many rows. Those that the text does not fill are zeros.
inline constexpr std::int64_t context_rows = 512;

// Turns the text encoder's states into one row for each of T5's tokens. It never trains, since that degrades
// it.
class Conditioner {
 public:
  Conditioner(const Weights& weights, const flow::TransformerConfig& config);
  // The states are [1, tokens, width].
  at::Tensor operator()(const at::Tensor& states, const TokenIds& t5_ids, const Pass& pass) const;

 private:
  struct Layers {
    Layers(const Weights& weights, const flow::TransformerConfig& config);
    at::Tensor operator()(const at::Tensor& input, const at::Tensor& states, const Rotation& rotation,
                          const Pass& pass) const;

    RmsNorm self_norm, cross_norm, mlp_norm;
    flow::SelfProjections self_attention;
    flow::CrossProjections cross_attention;
    flow::Mlp mlp;
  };

  flow::BlockSizes sizes_;
  at::Tensor embeddings_;
  std::vector<Block<Layers>> blocks_;
  Linear exit_;
  RmsNorm exit_norm_;
};

}  // namespace halftune::anima
