#pragma once

#include <optional>

#include "formats/model_config.h"
#include "nn/block.h"
#include "nn/layers.h"

namespace halftune {

struct ClipOutput {
  at::Tensor states;  // [batch, 77, width]
  at::Tensor pooled;  // [batch, pooled width]; undefined for an encoder that has none
};

class ClipTextEncoder {
 public:
  ClipTextEncoder(const Weights& weights, const ClipConfig& config);

  // Ids are [batch, 77], on any device. An added token reads as the end token if the pass has no embedding.
  ClipOutput operator()(const at::Tensor& ids, const Pass& pass) const;

 private:
  class Layer {
   public:
    Layer(const Weights& weights, const ClipConfig& config);
    at::Tensor operator()(const at::Tensor& input, const Pass& pass) const;

   private:
    LayerNorm norm1_;
    SlicedLinear qkv_;
    Linear output_;
    LayerNorm norm2_;
    Linear expand_;
    Linear contract_;
    std::int64_t heads_;
    ClipActivation activation_;
  };

  at::Tensor embedded(const at::Tensor& ids, const Pass& pass) const;

  std::string added_tokens_;
  bool penultimate_;
  std::size_t last_block_;  // that is run
  Parameter token_embedding_;
  Parameter position_embedding_;
  std::vector<Block<Layer>> blocks_;
  LayerNorm final_norm_;
  std::optional<Linear> projection_;
};

}  // namespace halftune
