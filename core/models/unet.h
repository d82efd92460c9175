#pragma once

#include "models/resnet.h"
#include "models/transformer.h"

namespace halftune {

struct UNetCondition {
  at::Tensor context;   // [batch, tokens, context width]
  at::Tensor pooled;    // SDXL only: [batch, pooled width]
  at::Tensor size_ids;  // SDXL only: [batch, 6] in fp32, since half precision would round them
};

class UNet {
 public:
  UNet(const Weights& weights, const UNetConfig& config);

  // Timesteps are [batch], in fp32. The prediction is fp32.
  at::Tensor operator()(const at::Tensor& latents, const at::Tensor& timesteps,
                        const UNetCondition& condition, const Pass& pass) const;

  const NamedTensors& tensors() const { return tensors_; }

 private:
  struct Embedder {
    Embedder(const Weights& weights, std::int64_t inputs, std::int64_t outputs);
    at::Tensor operator()(const at::Tensor& features, const Pass& pass) const;
    Linear first;
    Linear second;
  };

  struct Stage {
    Stage(const Weights& block, std::size_t index, const UNetConfig& config, const UNetLevel& level,
          std::int64_t inputs, std::int64_t depth);
    at::Tensor operator()(const at::Tensor& input, const at::Tensor& time, const at::Tensor& context,
                          const Pass& pass) const;
    Resnet resnet;
    std::optional<SpatialTransformer> transformer;
  };

  struct Block {
    std::vector<Stage> stages;
    std::optional<Conv2d> resampler;
  };

  at::Tensor embed(const at::Tensor& timesteps, const UNetCondition& condition, const Pass& pass) const;

  UNetConfig config_;
  Embedder time_embedder_;
  std::optional<Embedder> added_embedder_;
  Conv2d entry_;
  std::vector<Block> down_;
  std::vector<Stage> middle_;
  std::vector<Block> up_;
  GroupNorm exit_norm_;
  Conv2d exit_;
  NamedTensors tensors_;
};

// Roughly what one picture's training pass keeps for the backward pass, without recompute.
std::int64_t saved_activation_count(const UNetConfig& config, std::int64_t latent_pixels);

}  // namespace halftune
