#pragma once

#include <optional>

#include "formats/model_config.h"
#include "formats/stored_component.h"

namespace halftune {

// From the names and shapes of a file's tensors, in any dialect. Unset if it holds no VAE of a known kind.
std::optional<VaeKind> vae_kind(const TensorTable& file);

// Wan's and SD3's VAEs have the tensors' names and shapes of others, so only their files' names tell them.
bool is_lookalike(const fs::path& path, VaeKind kind);

// From tensors under diffusers' names. What they do not tell gets its standard value, but VaeKind::kl has
// several standard latent scales, so the caller gives one. Throws InputError, with no path in it.
VaeConfig vae_config_of(const TensorTable& tensors, double kl_scale);

// A file that holds a VAE, a VAE's diffusers folder, or a pipeline's. The tensors are those that encode and
// decode an image. Throws InputError.
StoredComponent<VaeConfig> open_vae(const fs::path& path,
                                    double kl_scale = standard_vae(VaeKind::kl).latent_scale,
                                    const TensorFile* already_read = nullptr);

}  // namespace halftune
