#pragma once

#include <variant>

#include "families/stable_diffusion/files/diffusion_model.h"
#include "nn/block.h"
#include "parts/attention.h"

// The UNet's spatial transformer.
namespace halftune::stable_diffusion {

class TransformerBlock {
 public:
  TransformerBlock(const Weights& weights, const UNetLevel& level, std::int64_t context_width);
  at::Tensor operator()(const at::Tensor& input, const at::Tensor& context, const Pass& pass) const;

 private:
  at::Tensor cross_attention(const at::Tensor& tokens, const at::Tensor& context, const Pass& pass) const;

  LayerNorm norm1_;
  SelfAttention self_attention_;
  LayerNorm norm2_;
  Linear query_;  // of the cross-attention
  SlicedLinear key_and_value_;
  Linear output_;
  std::int64_t heads_;
  LayerNorm norm3_;
  Linear expand_;
  Linear contract_;
};

class SpatialTransformer {
 public:
  SpatialTransformer(const Weights& weights, const UNetConfig& config, const UNetLevel& level,
                     std::int64_t depth);
  at::Tensor operator()(const at::Tensor& input, const at::Tensor& context, const Pass& pass) const;

 private:
  // SD1 stores these as 1x1 convolutions, and its LoRA files follow.
  using Projection = std::variant<Linear, Conv2d>;
  static Projection projection(const Weights& weights, const UNetConfig& config, std::int64_t channels);

  GroupNorm norm_;
  Projection entry_;
  Projection exit_;
  std::vector<Block<TransformerBlock>> blocks_;
};

}  // namespace halftune::stable_diffusion
