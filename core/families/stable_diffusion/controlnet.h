#pragma once

#include "families/stable_diffusion/unet_encoder.h"

namespace halftune::stable_diffusion {

// A copy of a UNet's way down that also sees a control image.
class ControlNet {
 public:
  ControlNet(const Weights& weights, const ControlNetConfig& config);

  // Controls are [batch, 3, height, width], from 0 to 1, at the image's full size. A batch of 1 serves all.
  UNetFeatures operator()(const at::Tensor& latents, const at::Tensor& timesteps,
                          const UNetCondition& condition, const at::Tensor& controls, const Pass& pass,
                          double strength = 1) const;

 private:
  struct HintNetwork {
    HintNetwork(const Weights& weights, const ControlNetConfig& config);
    at::Tensor operator()(const at::Tensor& controls, const Pass& pass) const;
    std::vector<Conv2d> layers;
  };

  Block<HintNetwork> hint_;
  UNetEncoder encoder_;
  std::vector<Conv2d> skip_exits_;
  Conv2d middle_exit_;
};

// The values of a new ControlNet: the UNet's where it has the layer. The exits are zero, so it changes
// nothing.
Weights::Fetch fetch_new_controlnet(Weights::Fetch unet, std::uint64_t seed);

}  // namespace halftune::stable_diffusion
