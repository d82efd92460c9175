#include <string>

#include "base/strings.h"
#include "import/onetrainer.h"

namespace halftune {
namespace {

const TextTable& onetrainer_dtypes() {
  static const TextTable dtypes = {
      {"float_16", "fp16"}, {"bfloat_16", "bf16"}, {"float_32", "fp32"}, {"tfloat_32", "fp32"}};
  return dtypes;
}

bool is_fp32_in_halftune(const std::string& dtype_key, const Settings& settings) {
  const bool is_tuned = dtype_key.starts_with("text_encoder")
                            ? settings.adapter.text_encoder
                            : dtype_key.starts_with("unet.") || dtype_key == "weight_dtype";
  return dtype_key.starts_with("vae") || dtype_key.starts_with("lora_") ||
         dtype_key.starts_with("embedding") || (settings.task == TaskKind::full && is_tuned);
}

// The UNet's own type, or else the general one, may quantise it. train_dtype is then the arithmetic alone.
void take_onetrainer_precision(Draft& draft, const KeyScope& keys) {
  const SourceKey own = keys["unet.weight_dtype"];
  const SourceKey unet = own && !own.equals("NONE") ? own : keys["weight_dtype"];
  const TextTable quantised = {{"int_8", "int8"},        {"nfloat_4", "nf4"},    {"float_8", "fp8"},
                               {"int_w8a8", "int8"},     {"float_w8a8", "fp8"},  {"gguf", "int8"},
                               {"gguf_a8_float", "fp8"}, {"gguf_a8_int", "int8"}};
  const auto found = quantised.find(replace_all(unet.lower(), "_compressed", ""));
  const bool quantises = draft.settings.task != TaskKind::full && found != quantised.end();
  if (quantises) {
    draft.take_quantisation(unet, *parse_choice<BasePrecision>(found->second),
                            unet.equals("INT_8") || unet.equals("NFLOAT_4"));
    if (unet.lower().find("a8") != std::string::npos && draft.settings.adapter.kind != AdapterType::loha)
      draft.settings.precision.matmul = Matmul::eight_bit;
  }
  draft.translate(keys["train_dtype"], quantises ? "precision.compute" : "precision.base",
                  onetrainer_dtypes());
  draft.translate(keys["output_dtype"], "output.dtype", onetrainer_dtypes());
  for (const auto& [name, key] : keys.keys()) {
    if (!name.ends_with("weight_dtype") || key.decided() || key.equals("NONE")) continue;
    const bool is_fp32_here = is_fp32_in_halftune(name, draft.settings);
    const std::string ours = is_fp32_here ? "fp32" : name_of(draft.settings.precision.floating());
    const std::string setting = quantises ? "precision.compute" : "precision.base";
    const auto theirs = onetrainer_dtypes().find(key.lower());
    if (theirs != onetrainer_dtypes().end() && theirs->second == ours) {
      key.carried(is_fp32_here ? "precision.overrides" : setting);
    } else {
      key.dropped(is_fp32_here ? "Halftune keeps the VAE and what it trains in fp32."
                               : concat("Halftune stores this part in ", setting, ", as it computes."));
    }
  }
}

// Its shares suit the GPU that the config was made for, so Halftune's planner chooses anew.
void take_onetrainer_savers(Draft& draft, const KeyScope& keys) {
  const SourceKey recompute = keys["gradient_checkpointing"];
  if (recompute) {
    draft.set(recompute, "train.recompute",
              std::string(recompute.is_on() && !recompute.equals("OFF") ? "on" : "off"));
  }
  if (!recompute.equals("CPU_OFFLOADED")) {
    keys.unused("layer_offload_fraction enable_activation_offloading",
                "gradient_checkpointing is not CPU_OFFLOADED.");
  }
  for (const auto& [name, share] : keys.keys()) {
    if (name.ends_with("offload_fraction") && !share.decided()) draft.take_offloading(share);
  }
  keys.settle({{"*activation_offloading",
                "Halftune offloads weights only, and saves activations by gradient checkpointing."}});
}

}  // namespace

void take_onetrainer_model(Draft& draft, const KeyScope& keys, const FamilySpec& family) {
  const SourceKey transformer = family.flow ? keys["unet.model_name"] : SourceKey();
  draft.take_model(transformer ? transformer : keys["base_model_name"], &family);
  draft.take_model_part(keys["vae.model_name"], "model.vae");
  if (transformer) draft.take_companions(keys["base_model_name"]);
  const SourceKey rescale = keys["rescale_noise_scheduler_to_zero_terminal_snr"];
  if (rescale.flag()) draft.set(rescale, "model.zero_terminal_snr", std::string("on"));
  for (const SourceKey& key : {rescale, keys["force_v_prediction"], keys["force_epsilon_prediction"]}) {
    const bool is_epsilon = key.name().ends_with("epsilon_prediction");
    if (key.flag()) draft.set(key, "model.prediction", std::string(is_epsilon ? "epsilon" : "v"));
  }
  const SourceKey skip = keys["text_encoder_layer_skip"];
  if (draft.is_sdxl()) {
    keys.settle(
        {{"text_encoder_layer_skip text_encoder_2_layer_skip", "Halftune skips no more layers of SDXL."}});
  } else if (skip && !draft.is_flow()) {
    draft.set(skip, "model.clip_skip", skip.number() + 1);
  }

  take_onetrainer_precision(draft, keys);
  take_onetrainer_savers(draft, keys);
}

// Its transformer takes the UNet's place, and is all that it trains.
void arrange_onetrainer_transformer(KeyScope& keys) {
  const KeyScope unet = keys.under("unet");
  for (const auto& [name, key] : unet.keys())
    keys.take("unet." + name).unused("This model has no such part.");
  const KeyScope transformer = keys.under("transformer");
  for (const auto& [name, key] : transformer.keys())
    keys.put("unet." + name, keys.take("transformer." + name));
  for (const char* name : {"text_encoder.train", "text_encoder.learning_rate"})
    keys.take(name).unused("OneTrainer trains only the transformer of such a model.");
  keys.add_defaults({{"timestep_distribution", "UNIFORM"}, {"timestep_shift", "1"}});
}

}  // namespace halftune
