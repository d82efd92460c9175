#pragma once

#include "families/stable_diffusion/unet_encoder.h"

namespace halftune {

class UNet {
 public:
  UNet(const Weights& weights, const UNetConfig& config);

  // Timesteps are [batch], in fp32. The prediction is fp32. `control` is what a ControlNet adds, if any.
  at::Tensor operator()(const at::Tensor& latents, const at::Tensor& timesteps,
                        const UNetCondition& condition, const Pass& pass, UNetFeatures control = {}) const;

  const NamedTensors& tensors() const { return tensors_; }
  const NamedStores& stores() const { return stores_; }

 private:
  UNetEncoder encoder_;
  std::vector<UNetBlock> up_;
  GroupNorm exit_norm_;
  Conv2d exit_;
  NamedTensors tensors_;
  NamedStores stores_;
};

}  // namespace halftune
