#include "tasks/images/controls.h"

#include <ATen/ATen.h>

#include "device/transfer.h"

namespace halftune {

at::Tensor steered_prediction(const UNet& unet, const Steering& steering, const at::Tensor& latents,
                              const at::Tensor& timesteps, const UNetCondition& condition, const Pass& pass) {
  if (steering.net == nullptr || !steering.controls.defined())
    return unet(latents, timesteps, condition, pass);
  return unet(latents, timesteps, condition, pass,
              (*steering.net)(latents, timesteps, condition, uploaded(steering.controls, latents.device()),
                              pass, steering.strength));
}

at::Tensor pixels_of(const Image& image) {
  auto* bytes = const_cast<std::uint8_t*>(image.rgb.data());
  return at::from_blob(bytes, {1, image.size.height, image.size.width, 3}, at::kByte)
      .permute({0, 3, 1, 2})
      .to(at::kFloat);
}

}  // namespace halftune
