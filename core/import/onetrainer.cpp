#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "base/strings.h"
#include "import/config_file.h"
#include "import/readers.h"
#include "import/report.h"

namespace halftune {
namespace {

constexpr std::string_view other_method = "It belongs to a method or an optimizer that is not chosen.";

const TextTable& onetrainer_dtypes() {
  static const TextTable dtypes = {
      {"float_16", "fp16"}, {"bfloat_16", "bf16"}, {"float_32", "fp32"}, {"tfloat_32", "fp32"}};
  return dtypes;
}

const FamilySpec& onetrainer_family(const KeyScope& keys) {
  const SourceKey version = keys["__version"];
  if (version && version.number() < 2)
    version.refuse("of an early OneTrainer. Load and save it in a newer one.");
  version.unused("It is the version of the file's format.");

  const SourceKey type = keys["model_type"];
  type.carried("model.path");
  if (type.equals("FLUX_2") && keys["base_model_name"].lower().find("flux.2-dev") != std::string::npos)
    keys["base_model_name"].refuse("not klein, the FLUX.2 that Halftune trains.");
  if (const FamilySpec* family = family_called(&FamilySpec::onetrainer_types, type.text())) return *family;
  type.refuse(concat("not plain ", family_titles(Medium::images), ", the models that Halftune trains."));
}

TaskKind onetrainer_task(const KeyScope& keys) {
  const SourceKey method = keys["training_method"];
  method.carried("task");
  if (method.equals("LORA")) return TaskKind::lora;
  keys.unused("peft_type lora_* dropout_probability bundle_additional_embeddings", other_method);
  if (method.equals("FINE_TUNE")) return TaskKind::full;
  if (method.equals("EMBEDDING")) return TaskKind::embedding;
  method.refuse("none of LORA, FINE_TUNE and EMBEDDING, the methods that Halftune has.");
}

void take_onetrainer_adapter(Draft& draft, KeyScope& keys) {
  const SourceKey type = keys["peft_type"];
  if (!type.equals("LORA") && !type.equals("LOKR") && !type.equals("LOHA"))
    type.refuse("none of LORA, LOKR and LOHA, the adapters that Halftune trains.");
  if (const SourceKey axis = keys["lora_decompose_output_axis"];
      type.equals("LORA") && keys["lora_decompose"].flag()) {
    type.carried("adapter.kind");
    take_dora(draft, keys["lora_decompose"], axis, axis.flag());
  } else {
    draft.set(type, "adapter.kind", type.lower());
  }
  keys.unused("lora_decompose*", "It is for DoRA, which is off or has its own.");
  if (type.equals("LOKR")) {
    keys.add_defaults({{"lokr_dim", "16"}});
    keys.unused("lora_rank lokr_vec_trick lokr_dora_on_output", "Halftune's LoKr does not use it.");
    take_lokr_factor(draft, keys["lokr_decompose_factor"]);
  }
  take_adapter_rank(draft, keys[type.equals("LOKR") ? "lokr_dim" : "lora_rank"], keys["lokr_full_matrix"]);
  if (type.equals("LOKR")) keys.settle({{"lokr_*", "Halftune's LoKr has no such option."}});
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

void take_onetrainer_timesteps(Draft& draft, const KeyScope& keys) {
  constexpr std::string_view two_kinds =
      "Halftune draws timesteps evenly, or from the standard logit-normal.";
  const SourceKey distribution = keys["timestep_distribution"];
  if (distribution.equals("UNIFORM")) keys.unused("noising_weight noising_bias", "The distribution is even.");
  draft.translate(distribution, "train.timestep_sampling",
                  {{"uniform", "uniform"}, {"logit_normal", "logit_normal"}});
  keys.settle({{"noising_weight noising_bias", two_kinds}});
  const SourceKey dynamic = keys["dynamic_timestep_shifting"];
  if (dynamic.flag()) {
    dynamic.approximated("Halftune shifts as is usual for the model.");
    keys["timestep_shift"].unused("dynamic_timestep_shifting overrides it.");
  } else {
    draft.copy(keys["timestep_shift"], "train.timestep_shift");
  }
  keys.settle({{"quantization.svd_dtype", "Halftune's quantisation has no low-rank correction.", "NONE"}});
  keys.unused("quantization.*", "Halftune quantises the matrices of all blocks, if any.");
}

// OneTrainer's filter picks among the UNet's layers only, and adapts all of a text encoder's.
void take_layer_filter(Draft& draft, const KeyScope& keys) {
  const SourceKey preset = keys["layer_filter_preset"];
  const SourceKey filter = keys["layer_filter"];
  const SourceKey chosen = filter ? filter : preset;
  if (filter) preset.unused("layer_filter holds the layers that it stands for.");
  const bool is_attention = chosen.equals("attn") || chosen.equals("attn-only");
  if (chosen.equals("attentions") || chosen.equals("attn-mlp") || (!filter && preset.equals("blocks"))) {
    draft.set(chosen, "adapter.targets", std::string("default"));
  } else if (is_attention && !draft.settings.adapter.text_encoder) {
    draft.set(chosen, "adapter.targets", std::string("attention"));
  } else if (!filter && !is_attention) {
    draft.set(chosen, "adapter.targets", std::string("all"));
    chosen.approximated(
        draft.is_flow()
            ? "The targets \"all\" may leave out some layers outside the blocks."
            : "The targets \"all\" leave out the UNet's first and last convolution and its time embedding.");
  } else if (keys["layer_filter_regex"].flag() && draft.is_flow() && preset.lower().starts_with("attn-")) {
    draft.set(filter, "adapter.targets", std::string(preset.equals("attn-only") ? "attention" : "default"));
    keys["layer_filter_regex"].carried("adapter.targets");
    filter.approximated("adapter.targets takes no regular expressions, so it is the nearest set.");
  } else if (keys["layer_filter_regex"].flag()) {
    for (const SourceKey& key : {chosen, keys["layer_filter_regex"]}) {
      key.dropped("adapter.targets takes no regular expressions. Write patterns with * there.");
    }
  } else {
    TextList patterns;
    for (const std::string& part : split(is_attention ? "attn" : filter.text(), ',')) {
      if (!trim(part).empty())
        patterns.push_back(concat(draft.is_flow() ? "transformer.*" : "unet.*", trim(part), "*"));
    }
    if (draft.settings.adapter.text_encoder) patterns.emplace_back("*.encoder.layers.*");
    draft.set(chosen, "adapter.targets", patterns);
  }
}

void take_onetrainer_parts(Draft& draft, const KeyScope& keys, const TextList& text_encoders) {
  const bool is_lora = draft.settings.task == TaskKind::lora;
  if (!keys["unet.train"].flag())
    keys["unet.train"].dropped(is_lora ? "The UNet trains unless adapter.targets leaves it out."
                                       : "The UNet always trains.");
  keys["unet.train"].carried(is_lora ? "adapter.targets" : "task");
  const bool any =
      std::ranges::any_of(text_encoders, [&](const auto& name) { return keys[name + ".train"].flag(); });
  TextList trained = {"unet"};
  for (const std::string& name : text_encoders) {
    const SourceKey train = keys[name + ".train"];
    draft.set(train, "adapter.text_encoder", any);
    if (train.flag() != any) train.dropped("Halftune trains both text encoders or neither.");
    if (train.flag()) trained.push_back(name);
  }
  for (const std::string& name : trained) {
    const SourceKey stop = keys[name + ".stop_training_after"];
    const SourceKey unit = keys[name + ".stop_training_after_unit"];
    const bool never =
        !unit || unit.equals("NEVER") || (unit.equals("EPOCH") && stop.number() >= keys["epochs"].number());
    if (!never)
      stop.dropped_if_on(
          concat("Halftune trains every part to the end, and not for that many ", unit.lower(), "s."));
  }
  keys.unused("*.stop_training_after*", "No part stops early because of it.");
}

void take_onetrainer_embedding(Draft& draft, KeyScope& keys) {
  // Where earlier versions kept them.
  for (const char* name : {"token_count", "initial_embedding_text", "model_name"}) {
    const std::string now = concat("embedding.", name);
    keys.rename({{name, now.c_str()}, {concat("embeddings.0.", name).c_str(), now.c_str()}});
  }
  keys.add_defaults({{"embedding.placeholder", "<embedding>"}, {"embedding.initial_embedding_text", "*"}});
  const KeyScope embedding = keys.under("embedding");
  draft.copy(embedding["placeholder"], "embedding.token");
  draft.copy_path(embedding["model_name"], "adapter.init_from");
  if (!embedding["model_name"]) {
    draft.copy(embedding["initial_embedding_text"], "embedding.start_word");
    draft.copy(embedding["token_count"], "embedding.vectors");
  }
  embedding.unused("initial_embedding_text token_count", "The embedding starts from model_name.");
  embedding.unused("uuid __version train stop_training_after*",
                   "It only counts for an additional embedding.");
  keys.settle({{"preserve_embedding_norm", "Halftune leaves the vectors' length free."},
               {"embedding.is_output_embedding", "Halftune's embeddings go into the text encoder."}});
  keys.settle({{draft.is_sdxl() ? "text_encoder.train_embedding text_encoder_2.train_embedding"
                                : "text_encoder.train_embedding",
                "Halftune trains the embedding for every text encoder.", "true"}});
  for (const char* part : {"unet", "text_encoder", "text_encoder_2"}) {
    keys.take(concat(part, ".learning_rate")).unused("Only the embedding is trained.");
  }
  keys.unused("*.train *.stop_training_after* train_unet* train_text_encoder* layer_filter*",
              "Only the embedding is trained.");
  if (keys["embedding_learning_rate"]) keys.put("learning_rate", keys["embedding_learning_rate"]);
}

// OneTrainer updates the average only every few steps.
void take_onetrainer_ema(Draft& draft, KeyScope& keys) {
  if (!keys["ema"].is_on() || keys["ema"].equals("OFF"))
    return keys.unused("ema* non_ema_sampling", "EMA is off.");
  keys.add_defaults(
      {{"ema_decay", "0.999"}, {"ema_update_step_interval", "5"}, {"non_ema_sampling", "true"}});
  const SourceKey interval = keys["ema_update_step_interval"];
  const double decay = keys["ema_decay"].number();
  const double for_one_step = std::pow(std::max(decay, 0.0), 1 / std::max(interval.number(), 1.0));
  if (!draft.set(keys["ema_decay"], "train.ema_decay", std::round(for_one_step * 1e6) / 1e6)) return;
  keys["ema"].carried("train.ema_decay");
  interval.carried("train.ema_decay");
  if (interval.number() > 1) {
    interval.approximated("Halftune updates the average at every step, with a decay that forgets as fast.");
  }
  keys["non_ema_sampling"].dropped_if_on(
      "Previews show the average, or with preview.ema = false the live weights.");
}

void take_onetrainer_optimizer(Draft& draft, const KeyScope& keys) {
  const SourceKey common = keys["learning_rate"];
  const SourceKey rate = keys["unet.learning_rate"] ? keys["unet.learning_rate"] : common;
  const char* first_trained = keys["text_encoder.train"].flag() ? "text_encoder" : "text_encoder_2";
  SourceKey text_encoder_rate = keys[concat(first_trained, ".learning_rate")];
  if (!text_encoder_rate && keys["unet.learning_rate"]) text_encoder_rate = common;
  common.unused("The rates of the parts override it.");
  const KeyScope arguments = keys.under("optimizer");
  const bool is_ours = take_optimizer(draft, {.name = arguments["optimizer"],
                                              .arguments = arguments,
                                              .rate = rate,
                                              .text_encoder_rate = text_encoder_rate});
  // A config holds the arguments of every optimizer.
  if (!is_ours) arguments.settle({{"*", "It is for an optimizer that Halftune does not have."}});
  arguments.unused("*", "It is for another optimizer.");
  const SourceKey second_rate = keys["text_encoder_2.learning_rate"];
  if (draft.is_sdxl() && keys["text_encoder_2.train"].flag() && second_rate && !second_rate.decided()) {
    second_rate.number() == (text_encoder_rate ? text_encoder_rate : rate).number()
        ? second_rate.carried("train.text_encoder_learning_rate")
        : second_rate.dropped("Both text encoders get the first one's rate.");
  }
  keys.unused("*.learning_rate", "That part is not trained.");
  // Null turns clipping off.
  if (keys["clip_grad_norm"].present())
    draft.set(keys["clip_grad_norm"], "train.clip_norm", keys["clip_grad_norm"].number());
}

void take_onetrainer_schedule(Draft& draft, const KeyScope& keys) {
  draft.copy(keys["epochs"], "train.epochs");
  draft.copy(keys["batch_size"], "train.batch_size");
  draft.copy(keys["gradient_accumulation_steps"], "train.accumulation");
  const SourceKey name = keys["learning_rate_scheduler"];
  draft.translate(name, "train.schedule",
                  {{"constant", "constant"},
                   {"adafactor", "constant"},
                   {"linear", "linear"},
                   {"cosine", "cosine"},
                   {"cosine_with_restarts", "cosine_with_restarts"},
                   {"cosine_with_hard_restarts", "cosine_with_restarts"}});
  if (name.equals("COSINE_WITH_RESTARTS"))
    name.approximated("In Halftune the rate jumps back up at a restart.");
  if (name.equals("ADAFACTOR")) name.approximated("The rate is constant.");
  if (draft.settings.train.schedule == Schedule::cosine_with_restarts) {
    draft.copy(keys["learning_rate_cycles"], "train.cycles");
  }
  keys.unused("learning_rate_cycles", "This schedule does not use it.");
  if (!name.equals("CUSTOM"))
    keys.unused("custom_learning_rate_scheduler scheduler_params*", "The schedule is not CUSTOM.");
  if (name.equals("CONSTANT")) keys.unused("learning_rate_min_factor", "This schedule does not use it.");

  // Up to 1 it is a share of the run, and above that it counts batches.
  const SourceKey warmup = keys["learning_rate_warmup_steps"];
  if (warmup.number() > 0 && warmup.number() <= 1) return draft.set_warmup_share(warmup, warmup.number());
  draft.set(warmup, "train.warmup_steps",
            std::floor(warmup.number() / static_cast<double>(draft.settings.train.accumulation)));
}

void take_onetrainer_loss(Draft& draft, const KeyScope& keys) {
  const SourceKey weighting = keys["loss_weight_fn"];
  if (weighting.equals("MIN_SNR_GAMMA")) {
    weighting.carried("train.min_snr_gamma");
    draft.copy(keys["loss_weight_strength"], "train.min_snr_gamma");
  }
  keys.unused("loss_weight_strength", "It belongs to another loss_weight_fn.");
  draft.copy(keys["min_snr_gamma"], "train.min_snr_gamma");
  draft.copy(keys["offset_noise_weight"], "train.noise_offset");
  const SourceKey lowest = keys["min_noising_strength"];
  const SourceKey limit = keys["max_noising_strength"];
  draft.take_timesteps(lowest, std::floor(lowest.number() * 1000), limit, std::floor(limit.number() * 1000));
  if (keys["huber_strength"].is_on() && keys["mse_strength"].equals("0")) {
    draft.set(keys["huber_strength"], "train.loss", std::string("smooth_l1"));
    draft.set(keys["huber_strength"], "train.huber_schedule", std::string("constant"));
    draft.copy(keys["huber_delta"], "train.huber_c");
    keys["mse_strength"].carried("train.loss");
    keys["huber_strength"].approximated("smooth_l1 is a smooth form of that loss, on another scale.");
  }
  keys.unused("huber_delta", "The loss is not Huber's.");
}

void take_interval(Draft& draft, const KeyScope& keys, const std::string& name, const std::string& setting) {
  const SourceKey count = keys[name];
  const SourceKey unit = keys[name + "_unit"];
  if (!unit || unit.equals("NEVER") || !count.is_on()) return keys.unused(name + "*", "It never comes due.");
  unit.unused(concat("It only gives the unit of ", count.name(), "."));
  if (unit.equals("EPOCH")) {
    draft.set_in_epochs(count, setting);
  } else if (unit.equals("STEP")) {
    draft.copy(count, setting);
  } else if (unit.equals("MINUTE") && name == "backup_after") {
    const double longest = CheckpointSettings().minutes;
    draft.set(count, "checkpoint.minutes", std::min(count.number(), longest));
    if (count.number() > longest)
      count.approximated(concat("Halftune saves at least every ", longest, " minutes."));
  } else {
    count.dropped(concat("This counts in ", unit.lower(), "s, and ", setting, " in steps."));
  }
}

void take_onetrainer_output(Draft& draft, KeyScope& keys) {
  if (const SourceKey destination = keys["output_model_destination"]) {
    draft.set(destination, "output.name",
              fs::path(replace_all(destination.text(), "\\", "/")).stem().string());
  }
  TextTable formats = {{"safetensors", "single_file"}};
  if (draft.settings.task == TaskKind::full) formats["diffusers"] = "diffusers";
  if (draft.settings.task == TaskKind::lora) {
    formats = {{"kohya_lora", "kohya"},
               {"legacy_lora", "kohya"},
               {"safetensors", "kohya"},
               {"diffusers_lora", "diffusers"}};
  }
  if (draft.is_flow()) formats["original_lora"] = formats["comfy_lora"] = "kohya";
  draft.translate(keys["output_model_format"], "output.format", formats);
  draft.copy(keys["tensorboard"], "output.tensorboard");
  take_interval(draft, keys, "save_every", "checkpoint.every");
  take_interval(draft, keys, "backup_after", "checkpoint.every");
  const SourceKey kept = keys["rolling_backup_count"];
  if (keys["rolling_backup"].flag() && kept) {
    keys["rolling_backup"].carried("checkpoint.keep");
    draft.set(kept, "checkpoint.keep", std::max(2.0, kept.number()));
    if (kept.number() < 2) kept.approximated("Halftune keeps at least two checkpoints.");
  }
  keys.unused("rolling_backup_count", "rolling_backup is off.");

  std::vector<KeyScope> samples = onetrainer_list(draft, keys, "samples", "sample_definition_file_name");
  std::erase_if(samples, [](const KeyScope& sample) { return is_switched_off(sample); });
  take_samples(draft, samples);
  for (const KeyScope& sample : samples) {
    sample["enabled"].carried("preview.prompts");
    take_sampler(draft, sample["noise_scheduler"]);
    sample.settle({{"random_seed sample_inpainting", "Halftune's previews have no such setting."}});
    sample.unused("*", "It is for other models, or follows the training.");
  }
  if (samples.empty())
    return keys.unused("sample_after* sample_skip_first", "There are no samples to generate.");
  keys.add_defaults({{"sample_after", "10"}, {"sample_after_unit", "MINUTE"}});
  take_interval(draft, keys, "sample_after", "preview.every");
}

void settle_onetrainer_rest(const KeyScope& keys) {
  if (!keys["validation"].flag()) keys.unused("validate_after*", "Validation is off.");
  if (keys.under("additional_embeddings").keys().empty()) {
    keys.unused("embedding_* preserve_embedding_norm bundle_additional_embeddings",
                "No embedding is trained.");
  }
  constexpr std::string_view one_loss = "Halftune has one unscaled loss, train.loss.";
  constexpr std::string_view even_timesteps = "Halftune draws timesteps evenly.";
  keys.settle(
      {{"mse_strength", one_loss, "1"},
       {"mae_strength log_cosh_strength huber_strength", one_loss},
       {"loss_scaler", one_loss, "NONE"},
       {"loss_weight_fn", "Halftune weights the loss only by train.min_snr_gamma.", "CONSTANT"},
       {"learning_rate_scaler", "Halftune does not scale the rate with the batch size.", "NONE"},
       {"timestep_distribution", even_timesteps, "UNIFORM"},
       {"timestep_shift", even_timesteps, "1"},
       {"validat*", "Halftune takes validation images from the datasets, with validation.share."},
       {"additional_embeddings.*", "Halftune trains one embedding at a time, as a task of its own."},
       {"debug_* workspace_dir cache_dir tensorboard* samples_to_tensorboard sample_*_format cloud.* "
        "secrets.* "
        "*_caching *_threads clear_cache_before_training prefetch_next_batch enable_autocast_cache *_device "
        "device_indexes multi_gpu *gradient_reduce* *offload* compile attention_mechanism only_cache "
        "include_train_config prevent_overwrites backup_before_save save_filename_prefix "
        "fallback_train_dtype *.gradient_checkpointing",
        housekeeping}});
  keys.unused(
      "*weight_dtype *.include *.train_embedding *.attention_mask *.guidance_scale vae.* unet.model_name "
      "unet.dropout_probability *_sequence_length vb_loss_strength frames",
      "It does nothing in this training.");
}

}  // namespace

bool is_switched_off(const KeyScope& table) {
  const bool off = table["enabled"] && !table["enabled"].flag();
  if (off) table.unused("*", "That entry is not enabled.");
  return off;
}

std::vector<KeyScope> onetrainer_list(Draft& draft, KeyScope& keys, const std::string& list,
                                      const std::string& file_key) {
  const SourceKey name = keys[file_key];
  if (!keys.under(list).keys().empty()) {
    name.unused(concat("The ", list, " are in this file."));
  } else if (const std::optional<fs::path> file = draft.find(name)) {
    add_file_keys(keys, list, *file);
    name.carried(list == "samples" ? "preview.prompts" : "dataset.path");
  } else {
    name.dropped("That file was not found. Put it beside this one, and import again.");
  }
  return keys.tables_of(list);
}

void read_onetrainer(Draft& draft, KeyScope keys) {
  keys.rename({{"lora_layers", "layer_filter"},
               {"lora_layer_preset", "layer_filter_preset"},
               {"lora_layers_regex", "layer_filter_regex"},
               {"save_after", "save_every"},
               {"save_after_unit", "save_every_unit"},
               {"latent_caching", "image_caching"}});
  keys.add_defaults({{"training_method", "FINE_TUNE"},
                     {"peft_type", "LORA"},
                     {"model_type", "STABLE_DIFFUSION_15"},
                     {"train_dtype", "FLOAT_16"},
                     {"output_dtype", "FLOAT_32"},
                     {"learning_rate", "3e-6"},
                     {"learning_rate_scheduler", "CONSTANT"},
                     {"learning_rate_warmup_steps", "200"},
                     {"loss_weight_strength", "5"},
                     {"huber_delta", "1"},
                     {"epochs", "100"},
                     {"resolution", "512"},
                     {"lora_rank", "16"},
                     {"lora_alpha", "1"},
                     {"layer_filter_preset", "full"},
                     {"backup_after_unit", "MINUTE"},
                     {"tensorboard", "true"}});
  const TaskKind task = draft.settings.task = onetrainer_task(keys);
  const FamilySpec& family = onetrainer_family(keys);
  TextList text_encoders;
  if (family.flow) {
    arrange_onetrainer_transformer(keys);
  } else {
    text_encoders.emplace_back("text_encoder");
  }
  keys.rename({{"unet.gradient_checkpointing", "gradient_checkpointing"}});
  keys.add_defaults({{"unet.train", "true"}});
  if (family.name == "sdxl") text_encoders.emplace_back("text_encoder_2");
  for (const std::string& name : text_encoders) {
    keys.add_defaults({{(name + ".train").c_str(), "true"},
                       {(name + ".stop_training_after").c_str(), "30"},
                       {(name + ".stop_training_after_unit").c_str(), "EPOCH"}});
  }
  if (family.name != "sdxl") keys.unused("text_encoder_2*", "This model has no such part.");
  keys.unused("prior.* *transformer.* text_encoder_[34]* effnet_encoder.* decoder*",
              "This model has no such part.");
  if (!family.flow) keys.unused("quantization.*", "This model has no such part.");
  if (task == TaskKind::lora) take_onetrainer_adapter(draft, keys);
  keys.unused("oft_* dora_oft coft_eps lokr_* optimizer_defaults.*", other_method);
  if (task != TaskKind::embedding) {
    keys.unused("embedding.* embeddings.* embedding_weight_dtype token_count initial_embedding_text",
                other_method);
    take_onetrainer_parts(draft, keys, text_encoders);
  }

  take_onetrainer_model(draft, keys, family);
  if (task == TaskKind::lora) {
    draft.copy(keys["lora_alpha"], "adapter.alpha");
    draft.copy(keys["dropout_probability"], "adapter.dropout");
    draft.copy_path(keys["lora_model_name"], "adapter.init_from");
    take_layer_filter(draft, keys);
  } else if (task == TaskKind::full) {
    keys.settle({{"layer_filter*", "Halftune trains every layer in a full fine-tune.", "full|false"}});
  } else {
    take_onetrainer_embedding(draft, keys);
  }
  take_onetrainer_ema(draft, keys);
  take_onetrainer_optimizer(draft, keys);
  take_onetrainer_schedule(draft, keys);
  take_onetrainer_loss(draft, keys);
  if (family.flow) take_onetrainer_timesteps(draft, keys);
  read_onetrainer_concepts(draft, keys);
  take_onetrainer_output(draft, keys);
  settle_onetrainer_rest(keys);
}

}  // namespace halftune
