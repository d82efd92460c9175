#pragma once

#include "data/images/image.h"
#include "families/stable_diffusion/controlnet.h"
#include "families/stable_diffusion/unet.h"

namespace halftune {

// A ControlNet and what it is shown. Without both, nothing steers the UNet.
struct Steering {
  const ControlNet* net = nullptr;
  at::Tensor controls;  // [batch or 1, 3, height, width], from 0 to 1
  double strength = 1;
};

at::Tensor steered_prediction(const UNet& unet, const Steering& steering, const at::Tensor& latents,
                              const at::Tensor& timesteps, const UNetCondition& condition, const Pass& pass);

// [1, 3, height, width], from 0 to 255.
at::Tensor pixels_of(const Image& image);

}  // namespace halftune
