#pragma once

#include <set>

#include "families/stable_diffusion/unet.h"
#include "formats/diffusion_model.h"
#include "parts/clip.h"
#include "parts/vae.h"
#include "project/settings.h"

namespace halftune {

using TextEncoders = std::vector<ClipTextEncoder>;

// Builds a model's components from its files, each when it is needed.
struct ModelLoader {
  const DiffusionModel& model;
  PrecisionPlan precision;
  at::Device device;
  std::set<std::string> tuned;  // components that an adapter replaces whole, whose own weights stay on disk
  BlockSet offloaded;           // of the UNet and the text encoders

  UNet unet() const;
  TextEncoders text_encoders() const;
  VaeEncoder vae_encoder() const;
  VaeDecoder vae_decoder() const;
};

// What loading would give, found without reading any weights.
struct ModelInventory {
  NamedTensors tensors;  // shapes only, by full path
  std::vector<std::string> unused;
};

// A prediction type that nothing states is measured. But a run keeps the one that it began with, which shows
// in `begun_with`, its model_fingerprint.
DiffusionModel open_model(const ModelSettings& settings, const std::string& begun_with = "");

// Whether no pass reads the tensor of that full path, as with the last block of SDXL's first text encoder.
bool is_unread(const DiffusionModel& model, const std::string& path);

// Throws InputError, with its name, for a tensor that is read, whose path starts so, and that is not finite.
void require_finite_weights(const DiffusionModel& model, std::string_view start);

// By the first part of their modules' paths.
std::vector<std::pair<std::string, const TensorTable*>> components_of(const DiffusionModel& model);
std::vector<const TensorTable*> tables_of(const DiffusionModel& model);

// Of all that a run depends on but the VAE.
std::string model_fingerprint(const DiffusionModel& model);

// Throws InputError for a missing or misshapen tensor, and for an unknown one beside those that are used.
ModelInventory take_inventory(const DiffusionModel& model);

// With a rule for each component in the inventory. Throws InputError for an override that names no module.
PrecisionPlan plan_precision(const DiffusionModel& model, const ModelInventory& inventory,
                             const PrecisionSettings& settings);

std::vector<std::string> model_warnings(const DiffusionModel& model, const ModelInventory& inventory);

}  // namespace halftune
