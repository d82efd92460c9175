#include "families/stable_diffusion/stored.h"

#include "families/stable_diffusion/controlnet.h"
#include "families/stable_diffusion/files/layouts.h"

namespace halftune::stable_diffusion {

Stored::Stored(DiffusionModel opened) : networks_(std::move(opened)) {
  path = model_.path;
  summary = summary_of(model_);
  components = components_of(model_);
  unused = model_.stray_names;
  const auto add = [&](const auto& part) { std::ranges::copy(part.warnings, std::back_inserter(warnings)); };
  add(model_);
  add(model_.unet);
  add(model_.vae);
  std::ranges::for_each(model_.text_encoders, add);
  if (const std::int64_t added = model_.text_encoders.front().config.vocabulary - clip_end_id - 1;
      added > 0) {
    warnings.push_back(concat(path.string(), ": the ", added,
                              " tokens that were added to its text encoder are ",
                              "unused. Captions and prompts are read with CLIP's own vocabulary."));
  }
  if (model_.prediction_guessed) {
    warnings.push_back(
        concat(path.string(), ": does not state its prediction type, and removes no noise in a ",
               "trial, so \"", name_of(model_.prediction), "\" is a guess. Set model.prediction."));
  }
}

bool Stored::is_unread(const std::string& tensor) const {
  const ClipConfig& config = model_.text_encoders.front().config;
  const std::string encoder = text_encoder_name(0) + ".text_model.";
  if (!tensor.starts_with(encoder)) return false;
  for (std::int64_t last = 1; last <= config.skipped_blocks + (config.penultimate ? 1 : 0); ++last) {
    if (tensor.starts_with(concat(encoder, "encoder.layers.", config.blocks - last, "."))) return true;
  }
  return config.penultimate && tensor.starts_with(encoder + "final_layer_norm.");
}

// kohya writes LDM's blocks for SDXL, and diffusers' for the rest.
std::vector<LoraName> Stored::lora_names(const std::string& module) const {
  const auto kohya = [](const char* prefix, const std::string& inner) {
    return LoraName{concat("lora_", prefix, "_", replace_all(inner, ".", "_"))};
  };
  const bool sdxl = model_.version == Version::sdxl;
  const std::string component = module.substr(0, module.find('.'));
  const std::string rest = module.substr(component.size() + 1);
  if (component == "unet") {
    const std::string ldm = ldm_.of(rest);
    return {kohya("unet", sdxl ? ldm : rest), kohya("unet", sdxl ? rest : ldm), {module}, {rest}};
  }
  const bool first = component == text_encoder_name(0);
  std::vector<LoraName> names;
  // transformers 5 has no text_model inside an encoder that lacks a projection.
  for (const std::string& inner : {rest, replace_all(rest, "text_model.", "")}) {
    names.push_back(kohya(!first ? "te2" : sdxl ? "te1" : "te", inner));
    if (first) names.push_back(kohya(sdxl ? "te" : "te1", inner));
    names.push_back({concat(component, ".", inner)});
  }
  return names;
}

Metadata Stored::metadata(TaskKind task) const {
  Metadata entries = model_spec(model_, task == TaskKind::embedding ? "textual-inversion" : name_of(task));
  if (task != TaskKind::lora) return entries;
  const bool v = model_.prediction == Prediction::v;
  entries["ss_base_model_version"] =
      model_.version == Version::sdxl
          ? "sdxl_base_v1-0"
          : concat(model_.version == Version::sd1 ? "sd_v1" : "sd_v2", v ? "_v" : "");
  entries["ss_v2"] = model_.version == Version::sd2 ? "True" : "False";
  return entries;
}

std::vector<std::string> Stored::review_controlnet(const fs::path& file) const {
  StoredComponent<ControlNetConfig> stored = open_controlnet(file, model_);
  const NamedTensors used = controlnet_tensors(stored.config, fetch_stored(file, stored.tensors), at::kMeta);
  std::ranges::copy(unused_tensor_warnings(file, unused_tensors(file, stored.tensors, used, "controlnet.")),
                    std::back_inserter(stored.warnings));
  return stored.warnings;
}

void Stored::attach_controlnet(const fs::path& file, double strength) {
  const auto& stored = networks_.controlnet.emplace(open_controlnet(file, model_));
  networks_.control_strength = strength;
  components.push_back({"controlnet", ComponentKind::denoiser, file, &stored.tensors});
  shapes.merge(networks_.controlnet_shapes());
}

Adapter Stored::first_controlnet(const fs::path& file, std::uint64_t seed, at::Device device) const {
  const auto stored = file.empty()
                          ? StoredComponent<ControlNetConfig>{model_.unet.origin, model_.unet.tensors,
                                                              new_controlnet_config(model_)}
                          : open_controlnet(file, model_);
  Weights::Fetch values = fetch_stored(stored.origin, stored.tensors);
  if (file.empty()) values = fetch_new_controlnet(values, seed);

  // Building the network names its tensors, which go into the adapter one at a time.
  Adapter adapter(device);
  const auto tune = [&](const std::string& name, const Shape& shape, at::TensorOptions options) {
    const at::Tensor tensor = values(name, shape, options);
    blaming(stored.origin, [&] { adapter.tune("controlnet." + name, tensor); });
    return at::Tensor();
  };
  controlnet_tensors(stored.config, tune, device.is_meta() ? at::kMeta : at::kCPU);
  return adapter;
}

nlohmann::json Stored::controlnet_config(const Adapter& adapter) const {
  return controlnet_json(tuned_controlnet_config(adapter.tuned(), model_), model_);
}

at::Tensor Stored::control_gate(const Adapter& adapter) const {
  return adapter.tuned().at("controlnet.controlnet_cond_embedding.conv_out.weight");
}

std::vector<ModelComponent> components_of(const DiffusionModel& model) {
  std::vector<ModelComponent> components = {
      {"unet", ComponentKind::denoiser, model.unet.origin, &model.unet.tensors},
      {"vae", ComponentKind::vae, model.vae.origin, &model.vae.tensors, model.vae.config.options()}};
  for (std::size_t index = 0; const auto& [origin, tensors, config, warnings] : model.text_encoders) {
    components.push_back({text_encoder_name(index++), ComponentKind::text_encoder, origin, &tensors,
                          concat(name_of(model.version), " ", config.heads, " ",
                                 config.blocks - config.skipped_blocks, " ", name_of(config.activation)),
                          "text_model.embeddings.token_embedding.weight"});
  }
  return components;
}

}  // namespace halftune::stable_diffusion
