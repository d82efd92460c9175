#pragma once

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/diffusion_model.h"

// The two layouts behind open_diffusion_model. Each leaves the VAE empty if there is none.
namespace halftune {

DiffusionModel open_single_file(const fs::path& path);
DiffusionModel open_diffusers_folder(const fs::path& folder);
StoredComponent<VaeConfig> open_vae_folder(const fs::path& folder, Family family);

// What a single file of this model must say, for open_single_file and for other programs.
Metadata single_file_metadata(const DiffusionModel& model);

// As unsupported_unet, for the UNet's config.json in a diffusers folder. `origin` is only for messages.
std::string unsupported_unet_config(const fs::path& origin, const nlohmann::json& config);

[[noreturn]] void refuse_as_model(const fs::path& path, const std::string& what_it_is);

// Runs code that knows tensors or JSON but not where they came from, and puts the path on its errors.
template <typename Read>
auto blaming(const fs::path& path, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError(path.string(), ": ", error.what());
  } catch (const nlohmann::json::exception& error) {
    throw InputError(path.string(), ": its configuration is malformed (", error.what(),
                     "). Download it again.");
  }
}

ClipActivation clip_activation(const std::string& name);

// What shapes do not tell, from a UNet's or a ControlNet's config.json.
void read_unet_options(const nlohmann::json& config, UNetConfig& unet);

// Takes one count for all levels, or one for each.
void set_heads(UNetConfig& config, const nlohmann::json& heads);

}  // namespace halftune
