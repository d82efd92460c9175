#pragma once

#include "formats/model_config.h"
#include "formats/safetensors.h"

// Reads a model's architecture from the shapes of its tensors, under diffusers' names. What shapes cannot
// tell (heads, groups, activations, latent scale) gets the family's standard value.
namespace halftune {

// Width of the text states that the UNet attends to.
std::int64_t context_width_of(const TensorTable& unet);

// Unset for a model of non-standard size.
std::optional<Family> family_by_width(std::int64_t context_width);

// Throws InputError if there is no such tensor or axis.
std::int64_t side_of(const TensorTable& tensors, const std::string& name, std::size_t axis);

// The way down, which a ControlNet has too. The context's width is 0 if nothing attends to text.
UNetConfig unet_encoder_config_of(const TensorTable& tensors, Family family);

UNetConfig unet_config_of(const TensorTable& tensors, Family family);
VaeConfig vae_config_of(const TensorTable& tensors, Family family);
ClipConfig clip_config_of(const TensorTable& tensors, Family family, std::size_t encoder_index);

// How many of PREFIX0., PREFIX1., ... exist.
std::int64_t count_numbered(const TensorTable& tensors, const std::string& prefix);

}  // namespace halftune
