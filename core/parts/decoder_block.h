#pragma once

#include <variant>

#include "parts/decoder_attention.h"
#include "parts/delta_net.h"

namespace halftune {

// A mixer of tokens, and then feed-forward layers. The sum that runs through the blocks is fp32 in every
// precision, since real models take it to fp16's limit.
class DecoderBlock {
 public:
  DecoderBlock(const Weights& weights, const LanguageConfig& config, std::size_t index);

  // Gives the next sum, and then its keys and values, if later blocks are to take those as their `shared`
  // ones. `own_input` has its per-layer input, if the model has those.
  Tensors operator()(const at::Tensor& states, const TokenPlaces& places, const Pass& pass,
                     const Tensors& own_input, Tensors shared) const;

 private:
  // Adds the block's own input to the sum, under a gate.
  struct PerLayerBranch {
    Linear gate;
    Linear projection;
    RmsNorm norm;
  };

  at::Tensor mixed(const at::Tensor& input, const TokenPlaces& places, const Pass& pass,
                   Tensors& shared) const;

  bool shares_keys_;
  GateActivation activation_;
  RmsNorm mixer_norm_;
  std::variant<DecoderAttention, GatedDeltaNet> mixer_;
  RmsNorm feed_forward_norm_;
  GatedLinear gated_;
  Linear down_;
  std::optional<RmsNorm> mixer_output_norm_, feed_forward_output_norm_;
  std::optional<PerLayerBranch> per_layer_;
  std::optional<Parameter> scalar_;
};

}  // namespace halftune
