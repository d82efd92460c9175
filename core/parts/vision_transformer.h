#pragma once

#include <optional>

#include "formats/vision_config.h"
#include "nn/block.h"
#include "nn/layers.h"

namespace halftune {

// Each is [batch, tokens, width]: any class token, and then the patches row by row.
struct VisionStates {
  at::Tensor tokens;  // after any final norm
  Tensors tapped;     // the outputs of the blocks that were asked for
};

// It is never trained. The sum that runs through its blocks is fp32 in every precision.
class VisionTransformer {
 public:
  VisionTransformer(const Weights& weights, const VisionConfig& config);

  // The pixels are normalised, [batch, 3, height, width], on any device. Sides are multiples of the patch's.
  VisionStates operator()(const at::Tensor& pixels, const std::vector<std::int64_t>& taps = {}) const;

 private:
  class Layer {
   public:
    Layer(const Weights& weights, const VisionConfig& config);
    at::Tensor operator()(const at::Tensor& input, const Rotation& rotation, const Pass& pass) const;

   private:
    VisionConfig config_;
    LayerNorm norm1_;
    SlicedLinear qkv_;
    Linear output_;
    LayerNorm norm2_;
    Linear expand_;
    Linear contract_;
    Parameter scale1_, scale2_;
  };

  at::Tensor embedded(const at::Tensor& pixels) const;
  at::Tensor patch_positions(std::int64_t rows, std::int64_t columns) const;
  Rotation patch_rotation(std::int64_t rows, std::int64_t columns) const;

  VisionConfig config_;
  at::Device device_;
  Linear patches_;
  at::Tensor positions_;
  at::Tensor class_token_;
  std::vector<Block<Layer>> blocks_;
  std::optional<LayerNorm> norm_;
};

}  // namespace halftune
