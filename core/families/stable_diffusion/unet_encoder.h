#pragma once

#include "families/stable_diffusion/transformer.h"
#include "parts/resnet.h"

// The way down of a UNet, which a ControlNet copies.
namespace halftune::stable_diffusion {

struct UNetCondition {
  at::Tensor context;   // [batch, tokens, context width]
  at::Tensor pooled;    // SDXL only: [batch, pooled width]
  at::Tensor size_ids;  // SDXL only: [batch, 6] in fp32, since half precision would round them
};

constexpr double unet_epsilon = 1e-5;

struct UNetStage {
  UNetStage(const Weights& block, std::size_t index, const UNetConfig& config, const UNetLevel& level,
            std::int64_t inputs, std::int64_t depth);
  at::Tensor operator()(const at::Tensor& input, const at::Tensor& time, const at::Tensor& context,
                        const Pass& pass) const;
  Block<Resnet> resnet;
  std::optional<SpatialTransformer> transformer;
};

struct UNetBlock {
  std::vector<UNetStage> stages;
  std::optional<Conv2d> resampler;
};

// What the way up starts from.
struct UNetFeatures {
  std::vector<at::Tensor> skips;  // finest first
  at::Tensor middle;
};

class UNetEncoder {
 public:
  UNetEncoder(const Weights& weights, const UNetConfig& config);

  // The time embedding after its SiLU, as every resnet reads it. Timesteps are [batch], in fp32.
  at::Tensor embed(const at::Tensor& timesteps, const UNetCondition& condition, const Pass& pass) const;

  // A hint, if defined, is added after the first convolution.
  UNetFeatures operator()(const at::Tensor& latents, const at::Tensor& hint, const at::Tensor& time,
                          const at::Tensor& context, const Pass& pass) const;

  const std::vector<std::int64_t>& skip_channels() const { return skip_channels_; }

 private:
  struct Embedder {
    Embedder(const Weights& weights, std::int64_t inputs, std::int64_t outputs);
    at::Tensor operator()(const at::Tensor& features, const Pass& pass) const;
    Linear first;
    Linear second;
  };

  UNetConfig config_;
  Embedder time_embedder_;
  std::optional<Embedder> added_embedder_;
  Conv2d entry_;
  std::vector<UNetBlock> down_;
  std::vector<UNetStage> middle_;
  std::vector<std::int64_t> skip_channels_;
};

}  // namespace halftune::stable_diffusion
