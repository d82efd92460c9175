#pragma once

#include "formats/diffusion_model.h"

namespace halftune {

// Of a ControlNet that is made from the model's UNet.
ControlNetConfig new_controlnet_config(const DiffusionModel& model);

// From the shapes of tensors under diffusers' names; their bytes are not read.
ControlNetConfig controlnet_config_of(const TensorTable& tensors, const DiffusionModel& model);

// Never throws.
bool is_controlnet_folder(const fs::path& path);

// Under diffusers' names, from a file that holds a ControlNet in any.
TensorTable controlnet_tensors(const TensorTable& file);

// Unset for one of non-standard size.
std::optional<Family> controlnet_family(const TensorTable& tensors);

// A diffusers folder, or one file with diffusers' or LDM's names. Throws InputError if it is no ControlNet,
// or not one for this model.
StoredComponent<ControlNetConfig> open_controlnet(const fs::path& path, const DiffusionModel& model);

}  // namespace halftune
