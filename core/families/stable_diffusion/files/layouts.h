#pragma once

#include "families/stable_diffusion/files/diffusion_model.h"
#include "formats/config_ledger.h"
#include "formats/tensor_names.h"

// The two layouts behind open_diffusion_model. Each leaves the VAE empty if there is none.
namespace halftune::stable_diffusion {

DiffusionModel open_single_file(const fs::path& path, const TensorFile& file);
DiffusionModel open_diffusers_folder(const fs::path& folder);

// For a VAE whose files state no latent scale.
inline double usual_latent_scale(Version version) { return version == Version::sdxl ? 0.13025 : 0.18215; }

// What a single file of this model must say, for open_single_file and for other programs.
Metadata single_file_metadata(const DiffusionModel& model);

// As unsupported_unet, for the UNet's config.json in a diffusers folder. `origin` is only for messages.
std::string unsupported_unet_config(const fs::path& origin, const nlohmann::json& config);

// From a UNet's config.json.
Version version_of_config(const nlohmann::json& config);

// What becomes of the keys of each configuration file.
KnownKeys pipeline_keys();
KnownKeys unet_keys();
KnownKeys controlnet_keys();
KnownKeys text_encoder_keys();
KnownKeys scheduler_keys();

ClipActivation clip_activation(const std::string& name);

// What shapes do not tell, from a UNet's or a ControlNet's config.json.
void read_unet_options(const nlohmann::json& config, UNetConfig& unet);

// Takes one count for all levels, or one for each.
void set_heads(UNetConfig& config, const nlohmann::json& heads);

// Reads a model's architecture from the shapes of its tensors, under diffusers' names. What shapes cannot
// tell (heads, groups, activations, latent scale) gets the family's standard value.

// Width of the text states that the UNet attends to.
std::int64_t context_width_of(const TensorTable& unet);

// Unset for a model of non-standard size.
std::optional<Version> version_by_width(std::int64_t context_width);

// The way down, which a ControlNet has too. The context's width is 0 if nothing attends to text.
UNetConfig unet_encoder_config_of(const TensorTable& tensors, Version version);

UNetConfig unet_config_of(const TensorTable& tensors, Version version);
ClipConfig clip_config_of(const TensorTable& tensors, Version version, std::size_t encoder_index);

// Names the variant, such as "an inpainting model", if a UNet of these sizes is one that cannot be trained.
// Otherwise empty.
std::string unsupported_unet(std::int64_t input_channels, std::int64_t context_width);

// Of a ControlNet that is made from the model's UNet.
ControlNetConfig new_controlnet_config(const DiffusionModel& model);

// From the shapes of tensors under diffusers' names; their bytes are not read.
ControlNetConfig controlnet_config_of(const TensorTable& tensors, const DiffusionModel& model);

// Under diffusers' names, from a file that holds a ControlNet in any.
TensorTable controlnet_tensors(const TensorTable& file);

// Unset for one of non-standard size.
std::optional<Version> controlnet_version(const TensorTable& tensors);

// A diffusers folder, or one file with diffusers' or LDM's names. Throws InputError if it is no ControlNet,
// or not one for this model.
StoredComponent<ControlNetConfig> open_controlnet(const fs::path& path, const DiffusionModel& model);

// The JSON files from which diffusers builds a model. Each function throws InputError for an arrangement of
// blocks that diffusers has no words for.

// By path within the folder, except the tokenizers'.
std::map<std::string, nlohmann::json> pipeline_configs(const DiffusionModel& model);

nlohmann::json controlnet_json(const ControlNetConfig& config, const DiffusionModel& model);

// "tokenizer" or "tokenizer_2"
std::string tokenizer_name(std::size_t index);

// The diffusers folder that the model was read from; empty for a single file.
fs::path source_folder(const DiffusionModel& model);

// A1111 takes an SD 1.x file to predict epsilon, unless a YAML file of the same name says otherwise. This
// writes that for a model file that needs it, and removes an earlier one that no longer holds. One that
// Halftune did not write is left alone. Throws RunError.
void update_ldm_yaml(const fs::path& model_file, const DiffusionModel& model);

}  // namespace halftune::stable_diffusion
