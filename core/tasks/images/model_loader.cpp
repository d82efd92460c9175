#include "tasks/images/model_loader.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "base/hash.h"
#include "hub/hub_models.h"
#include "tasks/images/prediction_type.h"
#include "tasks/job.h"
#include "tasks/module_choice.h"
#include "tasks/unused_tensors.h"

namespace halftune {
namespace {

template <typename Config>
Weights weights_of(const ModelLoader& loader, const std::string& name,
                   const StoredComponent<Config>& stored) {
  if (loader.tuned.contains(name))
    return {name, fetch_in_place(stored.tensors), loader.precision, loader.device};
  return {name, fetch_stored(stored.origin, stored.tensors), loader.precision, loader.device,
          name == "vae" ? BlockSet() : loader.offloaded};
}

std::vector<std::string> component_names(const DiffusionModel& model) {
  std::vector<std::string> names;
  for (const auto& [name, table] : components_of(model)) names.push_back(name);
  return names;
}

void settle_prediction(DiffusionModel& model, const std::string& begun_with) {
  const std::optional<Prediction> measured = measure_prediction(model);
  if (measured) {
    model.prediction = *measured;
    model.prediction_evidence = "a pass at high noise";
    model.prediction_guessed = false;
  }
  if (begun_with.empty()) return;
  DiffusionModel other = model;
  other.prediction = model.prediction == Prediction::v ? Prediction::epsilon : Prediction::v;
  if (model_fingerprint(other) != begun_with) return;
  model.prediction = other.prediction;
  model.prediction_evidence = "the run's checkpoints";
  if (!measured) return;
  model.warnings.push_back(
      concat(model.path.string(), ": predicts ", name_of(*measured), ", but this run began with ",
             name_of(model.prediction),
             " and keeps it. For a sound result, start a new run under another output.name."));
}

}  // namespace

UNet ModelLoader::unet() const { return {weights_of(*this, "unet", model.unet), model.unet.config}; }

TextEncoders ModelLoader::text_encoders() const {
  TextEncoders encoders;
  for (const auto& stored : model.text_encoders) {
    encoders.emplace_back(weights_of(*this, text_encoder_name(encoders.size()), stored), stored.config);
  }
  return encoders;
}

VaeEncoder ModelLoader::vae_encoder() const {
  return {weights_of(*this, "vae", model.vae), model.vae.config};
}

VaeDecoder ModelLoader::vae_decoder() const {
  return {weights_of(*this, "vae", model.vae), model.vae.config};
}

DiffusionModel open_model(const ModelSettings& settings, const std::string& begun_with) {
  const ModelSettings local = with_local_paths(settings);
  const auto settle = [&](DiffusionModel& opened) { settle_prediction(opened, begun_with); };
  DiffusionModel model =
      open_diffusion_model({local.path, local.vae, local.prediction, local.zero_terminal_snr, settle});
  // In messages and metadata, an id says more than a commit in the cache.
  if (local.path != settings.path) model.path = settings.path;
  if (settings.clip_skip == 1) return model;
  ClipConfig& text = model.text_encoders.front().config;
  if (text.penultimate) {
    throw InputError("model.clip_skip is not for SDXL, which always leaves out the last block. Remove it.");
  }
  if (settings.clip_skip > text.blocks) {
    throw InputError("model.clip_skip is ", settings.clip_skip, ", but the text encoder has ", text.blocks,
                     " blocks. Lower it.");
  }
  text.skipped_blocks = settings.clip_skip - 1;
  return model;
}

bool is_unread(const DiffusionModel& model, const std::string& path) {
  const ClipConfig& config = model.text_encoders.front().config;
  const std::string encoder = text_encoder_name(0) + ".text_model.";
  if (!path.starts_with(encoder)) return false;
  for (std::int64_t last = 1; last <= config.skipped_blocks + (config.penultimate ? 1 : 0); ++last) {
    if (path.starts_with(concat(encoder, "encoder.layers.", config.blocks - last, "."))) return true;
  }
  return config.penultimate && path.starts_with(encoder + "final_layer_norm.");
}

std::vector<std::pair<std::string, const TensorTable*>> components_of(const DiffusionModel& model) {
  std::vector<std::pair<std::string, const TensorTable*>> components = {{"unet", &model.unet.tensors},
                                                                        {"vae", &model.vae.tensors}};
  for (std::size_t index = 0; const auto& encoder : model.text_encoders)
    components.emplace_back(text_encoder_name(index++), &encoder.tensors);
  return components;
}

void require_finite_weights(const DiffusionModel& model, std::string_view start) {
  const ModelInventory inventory = take_inventory(model);
  for (const auto& [component, table] : components_of(model)) {
    for (const auto& [name, stored] : *table) {
      const std::string path = concat(component, ".", name);
      if (!path.starts_with(start) || !inventory.tensors.contains(path) || is_unread(model, path)) continue;
      if (view_of(stored).to(at::kFloat).isfinite().all().item<bool>()) continue;
      throw InputError((component == "vae" ? model.vae.origin : model.path).string(), ": the tensor ", path,
                       " holds NaN or infinite values. Use another file.");
    }
  }
}

std::vector<const TensorTable*> tables_of(const DiffusionModel& model) {
  std::vector<const TensorTable*> tables;
  for (const auto& [name, table] : components_of(model)) tables.push_back(table);
  return tables;
}

std::string model_fingerprint(const DiffusionModel& model) {
  Hasher hasher;
  hasher.add(name_of(model.prediction)).add(concat(model.zero_terminal_snr));
  hasher.add(fingerprint(model.unet.tensors, fingerprinted_bytes));
  for (const auto& encoder : model.text_encoders)
    hasher.add(fingerprint(encoder.tensors, fingerprinted_bytes));
  return hasher.hex();
}

ModelInventory take_inventory(const DiffusionModel& model) {
  const ModelLoader loader{model, PrecisionPlan::uniform(component_names(model), Precision::fp32, ""),
                           at::kMeta};
  ModelInventory inventory{.unused = model.stray_names};
  const auto note = [&](const std::string& component, const auto& stored, const NamedTensors& used) {
    inventory.tensors.insert(used.begin(), used.end());
    std::ranges::copy(unused_tensors(stored.origin, stored.tensors, used, component + "."),
                      std::back_inserter(inventory.unused));
  };
  note("unet", model.unet, loader.unet().tensors());
  const TextEncoders encoders = loader.text_encoders();
  for (std::size_t index = 0; index < encoders.size(); ++index) {
    note(text_encoder_name(index), model.text_encoders[index], encoders[index].tensors());
  }
  const Weights vae = weights_of(loader, "vae", model.vae);
  const VaeEncoder encoder(vae, model.vae.config);
  const VaeDecoder decoder(vae, model.vae.config);
  note("vae", model.vae, vae.given());
  return inventory;
}

PrecisionPlan plan_precision(const DiffusionModel& model, const ModelInventory& inventory,
                             const PrecisionSettings& settings) {
  std::vector<std::string> components = component_names(model);
  if (inventory.tensors.contains("controlnet.conv_in.weight")) components.emplace_back("controlnet");
  auto plan = PrecisionPlan::uniform(components, settings.floating(), "precision.base");
  plan.rules["unet"].quantisation = settings.quantisation();
  plan.rules["vae"] = {Precision::fp32, "a VAE can overflow fp16"};
  return with_overrides(
      plan, settings, inventory.tensors,
      concat("Use ", join(components, ", "), ", or a path inside one, such as unet.up_blocks.1."));
}

std::vector<std::string> model_warnings(const DiffusionModel& model, const ModelInventory& inventory) {
  std::vector<std::string> warnings = unused_tensor_warnings(model.path, inventory.unused);
  const auto add = [&](const auto& part) { std::ranges::copy(part.warnings, std::back_inserter(warnings)); };
  add(model);
  add(model.unet);
  add(model.vae);
  std::ranges::for_each(model.text_encoders, add);
  if (const std::int64_t added = model.text_encoders.front().config.vocabulary - clip_end_id - 1; added > 0) {
    warnings.push_back(concat(model.path.string(), ": the ", added,
                              " tokens that were added to its text encoder are ",
                              "unused. Captions and prompts are read with CLIP's own vocabulary."));
  }
  if (model.prediction_guessed) {
    warnings.push_back(
        concat(model.path.string(), ": does not state its prediction type, and removes no noise in a ",
               "trial, so \"", name_of(model.prediction), "\" is a guess. Set model.prediction."));
  }
  return warnings;
}

}  // namespace halftune
