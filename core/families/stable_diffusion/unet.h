#pragma once

#include "families/stable_diffusion/unet_encoder.h"

namespace halftune::stable_diffusion {

class UNet {
 public:
  UNet(const Weights& weights, const UNetConfig& config);

  // Timesteps are [batch], in fp32. The prediction is fp32. `control` is what a ControlNet adds, if any.
  at::Tensor operator()(const at::Tensor& latents, const at::Tensor& timesteps,
                        const UNetCondition& condition, const Pass& pass, UNetFeatures control = {}) const;

 private:
  UNetEncoder encoder_;
  std::vector<UNetBlock> up_;
  GroupNorm exit_norm_;
  Conv2d exit_;
};

}  // namespace halftune::stable_diffusion
