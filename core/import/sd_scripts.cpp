#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/strings.h"
#include "import/config_file.h"
#include "import/readers.h"
#include "import/report.h"
#include "project/consistency.h"

namespace halftune {
namespace {

// sd-scripts leaves out a group whose rate is 0. SDXL's two text encoders may have a rate each.
bool is_zero_rate(SourceKey rate) {
  if (rate.words().size() < 2) return rate.equals("0");
  return std::ranges::all_of(rate.numbers(), [](double one) { return one == 0; });
}

void take_zero_unet_rate(KeyScope& keys) {
  const SourceKey rate = keys["unet_lr"];
  if (!is_zero_rate(rate) || keys["network_train_text_encoder_only"].flag()) return;
  if (keys["network_train_unet_only"].flag() || is_zero_rate(keys["text_encoder_lr"])) {
    return rate.dropped("It leaves nothing to train, so the UNet takes learning_rate.");
  }
  rate.carried("adapter.targets");
  keys.take("network_train_text_encoder_only").unused(concat("Overridden by ", rate.name(), "."));
  keys.add("network_train_text_encoder_only", "true").unlisted();
}

const FamilySpec* kohya_family(const KeyScope& keys) {
  if (const FamilySpec* family = kohya_flow_family(keys)) return family;
  if (keys["sdxl"].flag()) return &family_named("sdxl");
  if (keys["v2"].flag()) return &family_named("sd2");
  if (keys["sdxl"]) return &family_named("sd1");
  // Only SDXL's scripts have these options.
  return keys.has_any("cache_text_encoder_outputs learning_rate_te1 learning_rate_te2")
             ? &family_named("sdxl")
             : nullptr;
}

void take_kohya_model(Draft& draft, const KeyScope& keys, ConfigKind kind) {
  for (const char* name : {"sdxl", "v2"}) {
    if (keys[name].flag()) keys[name].carried("model.path");
  }
  draft.take_model(keys["pretrained_model_name_or_path"], kohya_family(keys));
  draft.take_model_part(keys["vae"], "model.vae");
  // Left off, they are detected: sd-scripts overlooks the marks in a model's file.
  if (keys["v_parameterization"].flag())
    draft.set(keys["v_parameterization"], "model.prediction", std::string("v"));
  if (keys["zero_terminal_snr"].flag())
    draft.set(keys["zero_terminal_snr"], "model.zero_terminal_snr", std::string("on"));
  if (draft.is_sdxl()) {
    keys["clip_skip"].unused("sd-scripts ignores it for SDXL.");
  } else if (keys["clip_skip"].is_on()) {
    draft.copy(keys["clip_skip"], "model.clip_skip");
  }

  const TextTable precisions = {
      {"no", "fp32"}, {"float", "fp32"}, {"fp32", "fp32"}, {"fp16", "fp16"}, {"bf16", "bf16"}};
  // sd-scripts has fp8 only for an adapter on a UNet.
  const bool has_fp8 =
      kind == ConfigKind::musubi_training || (!draft.is_flow() && draft.settings.task == TaskKind::lora);
  const bool quantises = has_fp8 && (keys["fp8_base"].flag() || keys["fp8_base_unet"].flag());
  for (const SourceKey& key : {keys["fp8_base"], keys["fp8_base_unet"], keys["fp8_scaled"]}) {
    if (quantises && key.flag()) draft.take_quantisation(key, BasePrecision::fp8, /*exact=*/false);
  }
  draft.translate(keys["mixed_precision"], quantises ? "precision.compute" : "precision.base", precisions);
  draft.translate(keys["save_precision"], "output.dtype", precisions);
  if (keys["no_half_vae"].flag()) keys["no_half_vae"].carried("precision.overrides");
  if (const SourceKey recompute = keys["gradient_checkpointing"]) {
    draft.set(recompute, "train.recompute", std::string(recompute.flag() ? "on" : "off"));
  }
}

void take_kohya_optimizer(Draft& draft, KeyScope& keys, SourceKey rate, SourceKey text_encoder_rate,
                          SourceKey lora_plus = {}) {
  if (!keys["optimizer_type"] && keys["use_8bit_adam"].flag()) {
    keys["use_8bit_adam"].carried("train.optimizer");
    keys.add_defaults({{"optimizer_type", "AdamW8bit"}});
  }
  keys.expand_arguments("optimizer_args", keys["optimizer_args"].words());
  take_optimizer(draft, {.name = keys["optimizer_type"],
                         .arguments = keys.under("optimizer_args"),
                         .rate = rate,
                         .text_encoder_rate = text_encoder_rate,
                         .lora_plus = lora_plus,
                         .relative_step_by_default = true});
  draft.copy(keys["max_grad_norm"], "train.clip_norm");
}

void take_kohya_lora_optimizer(Draft& draft, KeyScope& keys) {
  SourceKey text_encoder_rate = keys["text_encoder_lr"];
  const SourceKey only_unet = keys["network_train_unet_only"];
  const bool only_text_encoder = keys["network_train_text_encoder_only"].flag();
  const bool rate_is_zero = is_zero_rate(text_encoder_rate);
  const bool trains_text = only_text_encoder || (!only_unet.flag() && !rate_is_zero);
  if (draft.is_flow()) {
    trains_text ? only_unet.dropped(only_transformer) : only_unet.unused(only_transformer);
  } else {
    draft.set(rate_is_zero && !only_unet.flag() ? text_encoder_rate : only_unet, "adapter.text_encoder",
              trains_text);
  }
  if (rate_is_zero) std::exchange(text_encoder_rate, {}).unused("A rate of 0 trains nothing.");

  SourceKey rate = keys["unet_lr"].is_on() && !only_text_encoder ? keys["unet_lr"] : keys["learning_rate"];
  if (only_text_encoder) keys["unet_lr"].unused("The UNet is not trained.");
  if (only_text_encoder && text_encoder_rate.words().size() == 1) rate = std::exchange(text_encoder_rate, {});
  // Without a rate of its own, the text encoder takes learning_rate and not unet_lr.
  const bool inherits = !text_encoder_rate && !only_text_encoder && keys["unet_lr"].is_on();
  if (inherits && keys["learning_rate"].is_on()) text_encoder_rate = keys["learning_rate"];
  keys.unused("learning_rate", "The rates of the UNet and the text encoder override it.");

  const KeyScope network = keys.under("network_args");
  const SourceKey ratio = network["loraplus_lr_ratio"];
  const SourceKey unet_ratio =
      network["loraplus_unet_lr_ratio"].is_on() ? network["loraplus_unet_lr_ratio"] : ratio;
  const SourceKey text_ratio =
      network["loraplus_text_encoder_lr_ratio"].is_on() ? network["loraplus_text_encoder_lr_ratio"] : ratio;
  const bool has_plus = unet_ratio.is_on() && has_lora_plus(draft.settings.adapter.kind);
  if (unet_ratio.is_on() && !has_plus) unet_ratio.dropped("Halftune has LoRA+ only for LoRA and DoRA.");
  take_kohya_optimizer(draft, keys, rate, text_encoder_rate, has_plus ? unet_ratio : SourceKey());
  const double taken_ratio = draft.settings.train.lora_plus;
  if (!draft.settings.adapter.text_encoder) {
    text_ratio.unused("The text encoder is not trained.");
  } else if (text_ratio.is_on()) {
    text_ratio.number() == taken_ratio
        ? text_ratio.carried("train.lora_plus")
        : text_ratio.dropped("Halftune has one train.lora_plus for all layers.");
  } else if (taken_ratio != 1) {
    unet_ratio.approximated("It applies to the text encoder too.");
  }
  ratio.unused("The ratios of the UNet and the text encoder override it.");
}

void take_kohya_schedule(Draft& draft, const KeyScope& keys, ConfigKind kind) {
  const SourceKey name = keys["lr_scheduler"];
  if (name.lower().starts_with("adafactor")) {
    draft.set(name, "train.schedule", std::string("constant"));
    name.approximated("Halftune's adafactor has no schedule of its own, so the rate is constant.");
  } else if (name.equals("polynomial")) {
    draft.set(name, "train.schedule", std::string("linear"));
    name.approximated("The schedule is linear, which is the polynomial of power 1.");
    keys.settle({{"lr_scheduler_power", "The schedule is linear.", "1"}});
  } else {
    draft.translate(name, "train.schedule",
                    {{"constant", "constant"},
                     {"constant_with_warmup", "constant"},
                     {"linear", "linear"},
                     {"cosine", "cosine"},
                     {"cosine_with_restarts", "cosine_with_restarts"}});
  }
  if (name.equals("cosine_with_restarts")) draft.copy(keys["lr_scheduler_num_cycles"], "train.cycles");
  keys.unused("lr_scheduler_num_cycles lr_scheduler_power", "This schedule does not use it.");

  // Halftune's own exports do pair the name "constant" with a warm-up.
  if (name.equals("constant") && kind != ConfigKind::lora_metadata) {
    return keys.unused("lr_warmup lr_warmup_steps", "The schedule constant has no warm-up there.");
  }
  const SourceKey warmup =
      keys.first_on(kind == ConfigKind::kohya_gui ? "lr_warmup_steps lr_warmup" : "lr_warmup_steps");
  if (!warmup) return;
  if (!keys["lr_warmup_steps"].is_on()) {
    draft.set_warmup_share(warmup, warmup.number() / 100);
  } else if (warmup.number() < 1) {
    draft.set_warmup_share(warmup, warmup.number());
  } else {
    draft.copy(warmup, "train.warmup_steps");
  }
}

void take_kohya_loss(Draft& draft, const KeyScope& keys) {
  draft.copy(keys["min_snr_gamma"], "train.min_snr_gamma");
  draft.copy(keys["noise_offset"], "train.noise_offset");
  if (!keys["noise_offset"].is_on()) {
    keys.unused("adaptive_noise_scale noise_offset_random_strength", "There is no noise offset.");
  }
  if (!keys["multires_noise_iterations"].is_on()) {
    keys.unused("multires_noise_discount", "multires_noise_iterations is off.");
  }
  draft.translate(keys["loss_type"], "train.loss",
                  {{"l2", "mse"}, {"mse", "mse"}, {"huber", "huber"}, {"smooth_l1", "smooth_l1"}});
  if (draft.settings.train.loss == LossKind::mse) {
    keys.unused("huber_*", "The loss is not Huber's.");
  } else {
    draft.copy(keys["huber_c"], "train.huber_c");
    draft.copy(keys["huber_schedule"], "train.huber_schedule");
  }
  const SourceKey limit = keys["max_timestep"];
  draft.take_timesteps(keys["min_timestep"], keys["min_timestep"].number(),
                       limit.is_on() ? limit : SourceKey(), limit.number());
}

void take_kohya_saving(Draft& draft, const KeyScope& keys) {
  draft.copy(keys["output_name"], "output.name");
  take_kohya_interval(draft, keys, "save", "checkpoint.every");
  const SourceKey last = keys.first_on("save_last_n_epochs_state save_last_n_epochs");
  if (last && draft.set(last, "checkpoint.keep", std::max(2.0, last.number()))) {
    last.approximated("checkpoint.keep prunes checkpoints only: exports always stay.");
  }
  if (draft.settings.validation.share > 0) {
    take_kohya_interval(draft, keys, "validate", "validation.every");
  } else {
    keys.unused("validate_every_n_* validation_seed max_validation_steps", "There are no validation images.");
  }
}

// Without a folder sd-scripts logs nothing, and with one it logs for TensorBoard unless told otherwise.
void take_kohya_logging(Draft& draft, const KeyScope& keys) {
  const SourceKey folder = keys["logging_dir"];
  const SourceKey reader = keys["log_with"];
  const bool wanted =
      reader ? reader.equals("tensorboard") || reader.equals("all") : !keys["use_wandb"].is_on();
  if (!folder || !wanted) return;
  draft.set(folder, "output.tensorboard", true);
  folder.approximated("TensorBoard's files go into the folder tensorboard, in output.dir.");
  if (reader.equals("tensorboard")) reader.carried("output.tensorboard");
}

void settle_kohya_rest(const KeyScope& keys) {
  keys.unused("epoch lr_restart_cycles noise_offset_type stop_text_encoder_training*",
              "sd-scripts does not read it for this task.");
  keys.unused("*blocks_to_swap cpu_offload_checkpointing",
              "sd-scripts offloads only FLUX and SD3. Halftune offloads blocks if the GPU is too small.");
  keys.settle(
      {{"max_token_length", "Halftune reads each caption whole, in pieces of 75 tokens."},
       {"full_fp16 full_bf16", "Halftune always keeps what it trains in fp32."},
       {"fp8_base fp8_base_unet", "Halftune takes it over only for a LoRA."},
       {"multires_noise_* adaptive_noise_scale noise_offset_random_strength ip_noise_gamma*",
        "Halftune's only change to the noise is a fixed train.noise_offset."},
       {"scale_v_pred_loss_like_noise_pred v_pred_like_loss debiased_estimation*",
        "Halftune weights the loss only by train.min_snr_gamma."},
       {"scale_weight_norms", "Halftune does not limit the norms of the LoRA's weights."},
       {"huber_scale", "Halftune does not scale the Huber threshold.", "1"},
       {"resume resume_from_huggingface",
        "Halftune cannot read that state. Name its weights in adapter.init_from, or a whole model in "
        "model.path."},
       {"save_last_n_steps* save_n_epoch_ratio", "Set checkpoint.every and checkpoint.keep instead."},
       {"output_dir", "Results go to output.dir, in the project's folder."},
       {"save_model_as", "Halftune writes safetensors.", "safetensors"},
       {"dynamo_*", housekeeping, "no|default|false"},
       {"xformers sdpa mem_eff_attn cache_* vae_batch_size lowram lowvram highvram max_data_loader_n_workers "
        "persistent_data_loader_workers num_cpu_threads_per_process num_processes num_machines multi_gpu "
        "gpu_ids "
        "main_process_port extra_accelerate_launch_args ddp_* deepspeed torch_compile log_* logging_dir "
        "use_wandb "
        "wandb_* console_log_* huggingface_* async_upload save_state* metadata_* no_metadata "
        "training_comment "
        "skip_cache_check tokenizer_cache_dir config_file output_config disable_mmap_load_safetensors",
        housekeeping}});
}

}  // namespace

void read_sd_scripts(Draft& draft, KeyScope keys, ConfigKind kind) {
  const SourceKey dataset_file = keys["dataset_config"];
  if (const std::optional<fs::path> file = draft.find(dataset_file)) {
    add_file_keys(keys, "dataset_config", *file);
    dataset_file.carried("dataset.path");
  } else {
    dataset_file.dropped("That file was not found. Put it beside this one, and import again.");
    const auto beside = kind == ConfigKind::lora_metadata ? std::nullopt : unnamed_dataset_file(draft, keys);
    if (beside) add_file_keys(keys, "dataset_config", *beside);
  }
  const bool is_musubi = kind == ConfigKind::musubi_training;
  if (is_musubi) translate_musubi_options(keys);
  draft.for_flow = is_musubi;
  draft.settings.task = kohya_task(keys, kind);
  const bool is_lora = draft.settings.task == TaskKind::lora;
  // The GUI writes 0 for a rate that it does not pass on.
  if (is_lora && kind != ConfigKind::kohya_gui) take_zero_unet_rate(keys);
  // Metadata leaves out what it does not know, and not what was at its default.
  if (kind != ConfigKind::lora_metadata) {
    keys.add_defaults({{"learning_rate", "2e-6"},
                       {"lr_scheduler", "constant"},
                       {"max_train_steps", "1600"},
                       {"save_precision", "float"},
                       {"enable_bucket", "false"}});
    is_musubi ? keys.add_defaults({{"resolution", "960,544"}})
              : keys.add_defaults({{"mixed_precision", "no"}, {"network_train_unet_only", "false"}});
  }
  take_kohya_model(draft, keys, kind);
  if (draft.is_flow()) keys.take("network_train_text_encoder_only").dropped_if_on(only_transformer);
  if (is_lora) read_kohya_network(draft, keys);
  read_kohya_task(draft, keys, kind);
  is_lora ? take_kohya_lora_optimizer(draft, keys)
          : take_kohya_optimizer(draft, keys, keys["learning_rate"], keys["text_encoder_lr"]);
  const SourceKey length = keys.first_on("max_train_epochs max_train_steps");
  draft.copy(length, keys["max_train_epochs"].is_on() ? "train.epochs" : "train.steps");
  draft.copy(keys["gradient_accumulation_steps"], "train.accumulation");
  draft.copy(keys["seed"], "train.seed");
  take_kohya_schedule(draft, keys, kind);
  take_kohya_loss(draft, keys);

  read_kohya_datasets(draft, keys.under("dataset_config"), keys, kind);
  if (std::ranges::any_of(draft.settings.datasets, &DatasetSettings::prior)) {
    length.approximated(
        draft.settings.train.epochs
            ? "Regularization images double sd-scripts' epoch. Halftune's has half as many steps, "
              "of twice as many images."
            : "Regularization images take half of sd-scripts' steps. In Halftune they join each "
              "step, so these steps show the "
              "subject twice as often. Halve train.steps to show it as often as sd-scripts does.");
  }
  take_kohya_templates(draft, keys);
  take_kohya_saving(draft, keys);
  take_kohya_logging(draft, keys);
  read_kohya_samples(draft, keys, kind);
  if (draft.is_flow()) read_kohya_flow(draft, keys, kind);
  settle_kohya_rest(keys);
}

}  // namespace halftune
