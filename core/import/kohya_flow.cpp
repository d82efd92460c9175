#include <cmath>

#include "formats/flow_schedule.h"
#include "import/readers.h"
#include "import/report.h"

// sd-scripts trains Anima, and its offshoot musubi-tuner the other flow-matching models.
namespace halftune {
namespace {

std::string module_name(const KeyScope& keys) { return split(keys["network_module"].lower(), '.').back(); }

// musubi-tuner's shifts that grow with the image.
void take_shift_by_size(Draft& draft, SourceKey key) {
  const std::map<std::string, FlowShift> lines = {{"flux_shift", {0.5, 1.15}},
                                                  {"flux2_shift", {0.5, 1.15}},
                                                  {"krea2_shift", {0.5, 1.15, 6400}},
                                                  {"qwen_shift", {0.5, 0.9, 8192}}};
  if (!lines.contains(key.lower())) return key.approximated("Halftune shifts as is usual for the model.");
  constexpr double pixels_per_token = 16;
  const auto side = static_cast<double>(draft.settings.train.resolution.value_or(1024));
  const double shift = std::exp(lines.at(key.lower()).mu(std::pow(side / pixels_per_token, 2)));
  draft.set(key, "train.timestep_shift", std::round(shift * 100) / 100);
  key.approximated(concat("All images get the shift that it gives at ", side, " pixels."));
}

void take_kohya_timesteps(Draft& draft, const KeyScope& keys) {
  const SourceKey sampling = keys["timestep_sampling"];
  const SourceKey weighting = keys["weighting_scheme"];
  const bool by_sigmoid = sampling.equals("sigmoid") || sampling.lower().ends_with("shift");
  const bool by_weighting = sampling.equals("sigma") && weighting.equals("logit_normal");
  if (by_sigmoid || sampling.equals("sigma") || sampling.equals("uniform")) {
    draft.take_timestep_sampling(
        sampling, by_sigmoid || by_weighting ? TimestepSampling::logit_normal : TimestepSampling::uniform);
  }
  if (sampling.equals("sigmoid") || sampling.equals("uniform")) {
    draft.set(sampling, "train.timestep_shift", 1.0);
  } else if (sampling.equals("shift") || sampling.equals("sigma")) {
    draft.copy(keys["discrete_flow_shift"], "train.timestep_shift");
  } else if (by_sigmoid) {
    take_shift_by_size(draft, sampling);
  }
  constexpr std::string_view two_kinds =
      "Halftune draws timesteps evenly, or from the standard logit-normal.";
  if (by_weighting) weighting.carried("train.timestep_sampling");
  if (by_weighting) keys.settle({{"logit_mean", two_kinds}, {"logit_std", two_kinds, "1"}});
  if (by_sigmoid) keys.settle({{"sigmoid_scale", two_kinds, "1"}});
  keys.settle({{"timestep_sampling num_timestep_buckets", two_kinds},
               {"weighting_scheme", "Halftune weights all timesteps alike.",
                sampling.equals("sigma") ? "none|uniform" : "none|uniform|logit_normal|mode"}});
  keys.unused("discrete_flow_shift sigmoid_scale logit_* mode_scale",
              "This timestep_sampling does not use it.");
  for (const SourceKey& limit : {keys["min_timestep"], keys["max_timestep"]}) {
    if (limit.is_on() && keys["preserve_distribution_shape"].flag())
      keys["preserve_distribution_shape"].dropped("Halftune squeezes the distribution into the range.");
  }
  keys.unused("preserve_distribution_shape", "The timesteps have no limits.");
}

void take_base_weights(Draft& draft, const KeyScope& keys) {
  const SourceKey weights = keys["base_weights"];
  const SourceKey strength = keys["base_weights_multiplier"];
  if (!weights) return strength.unused("There are no base_weights.");
  if (weights.text().find(", ") != std::string::npos || (strength && !strength.equals("1"))) {
    return keys.settle({{"base_weights*", "model.training_adapter takes one LoRA, at strength 1."}});
  }
  draft.take_model_part(weights, "model.training_adapter");
  weights.approximated("As model.training_adapter, it is off in previews.");
  strength.carried("model.training_adapter");
}

}  // namespace

bool has_musubi_options(const KeyScope& options) {
  const FamilySpec* family = family_called(&FamilySpec::kohya_names, module_name(options));
  return options.has_any("dit model_version") || (family != nullptr && module_name(options) != "lora_anima");
}

const FamilySpec* kohya_flow_family(const KeyScope& keys) {
  const std::string implied = keys["qwen3"]                                        ? "lora_anima"
                              : keys["model_version"].lower().starts_with("klein") ? "lora_flux_2"
                                                                                   : "";
  for (const std::string& name : {module_name(keys), keys["base_model_version"].text(), implied}) {
    if (const FamilySpec* family = family_called(&FamilySpec::kohya_names, name)) return family;
  }
  return nullptr;
}

void translate_musubi_options(KeyScope& keys) {
  const std::string others =
      concat("for another model. Halftune trains ", family_titles(Medium::images), ".");
  for (const char* name : {"task", "t5", "text_encoder1", "image_encoder", "model_version"}) {
    if (keys[name] && !keys[name].lower().starts_with("klein")) keys[name].refuse(others);
  }
  if (module_name(keys) == "lora") keys["network_module"].refuse(others);
  keys.rename({{"dit", "pretrained_model_name_or_path"}});
  keys.add_defaults({{"timestep_sampling", "sigma"}});
}

void translate_musubi_dataset(KeyScope& dataset) {
  for (const char* name : {"video_directory", "video_jsonl_file"}) {
    if (dataset[name]) dataset[name].refuse("for musubi-tuner's video models. Halftune trains on images.");
  }
  dataset.rename({{"image_directory", "image_dir"}});
  dataset.settle(
      {{"image_jsonl_file",
        "Name the images' folder in dataset.path, and put each caption beside its image."},
       {"no_resize_control control_resolution", "Halftune chooses the size of reference images itself."},
       {"cache_directory", housekeeping}});
}

void read_kohya_flow(Draft& draft, KeyScope& keys, ConfigKind kind) {
  const bool is_musubi = kind == ConfigKind::musubi_training;
  if (kind != ConfigKind::lora_metadata)
    keys.add_defaults({{"timestep_sampling", "sigmoid"}, {"discrete_flow_shift", "1"}});
  take_kohya_timesteps(draft, keys);
  draft.take_model_part(keys[is_musubi ? "text_encoder" : "qwen3"], "model.text_encoder");
  if (const SourceKey version = keys["model_version"]) {
    const bool is_base = version.lower().find("base") != std::string::npos;
    draft.set(version, "model.variant", name_of(is_base ? Variant::base : Variant::distilled));
  }
  take_base_weights(draft, keys);
  draft.take_offloading(keys["blocks_to_swap"]);
  // There, Z-Image's scale is one less than the CFG scale.
  if (auto& scale = draft.settings.preview.guidance;
      module_name(keys) == "lora_zimage" && scale > 1 && scale < 99)
    *scale += 1;
  keys.unused("guidance_scale", "These models have no guidance input.");
  if (kind == ConfigKind::sd_scripts_training) keys.unused("fp8_*", "sd-scripts ignores it for this model.");
  keys.settle(
      {{"network_args.*clude_patterns network_args.network_reg_*",
        "Halftune chooses layers by adapter.targets, with one rank and one rate."},
       {"network_args.train_llm_adapter llm_adapter_*",
        "Halftune leaves the model's own LLM adapter as it is."},
       {"self_attn_lr cross_attn_lr mlp_lr mod_lr", "Halftune has one rate for all layers."},
       {"*_max_token_length", "Halftune reads as many tokens as the model was made for.", "512"},
       {"t5_tokenizer_path", "Halftune has T5's tokenizer."},
       {"turbo_dit*", "Previews come from the model that is trained."},
       {"fp8_llm fp8_text_encoder fp8_vl", "Halftune holds only one block of the text encoder at a time."},
       {"vae_dtype", "Halftune keeps the VAE in fp32.", "float32|fp32"},
       {"*offload* *block_swap* flash* sage_attn split_attn attn_mode use_32bit_attention compile* cuda_* "
        "disable_numpy_memmap vae_chunk_size vae_disable_cache vae_tiling text_encoder_batch_size "
        "show_timesteps network_args.verbose",
        housekeeping}});
}

}  // namespace halftune
