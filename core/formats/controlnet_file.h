#pragma once

#include "formats/diffusion_model.h"

namespace halftune {

// Of a ControlNet that is made from the model's UNet.
ControlNetConfig new_controlnet_config(const DiffusionModel& model);

// From the shapes of tensors under diffusers' names; their bytes are not read.
ControlNetConfig controlnet_config_of(const TensorTable& tensors, const DiffusionModel& model);

// A diffusers folder, or one file with diffusers' or LDM's names. Throws InputError if it is no ControlNet,
// or not one for this model.
StoredComponent<ControlNetConfig> open_controlnet(const fs::path& path, const DiffusionModel& model);

}  // namespace halftune
