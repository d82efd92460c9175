#include <algorithm>

#include "base/error.h"
#include "base/hub_id.h"
#include "import/readers.h"
#include "import/report.h"

namespace halftune {
namespace {

const TextTable& toolkit_dtypes() {
  static const TextTable dtypes = {{"fp16", "fp16"},    {"float16", "fp16"},  {"half", "fp16"},
                                   {"bf16", "bf16"},    {"bfloat16", "bf16"}, {"fp32", "fp32"},
                                   {"float32", "fp32"}, {"float", "fp32"}};
  return dtypes;
}

// An arch may end in a tag of its window's, as in "zimage:turbo".
const FamilySpec& toolkit_family(const KeyScope& model) {
  const SourceKey arch = model["arch"];
  const FamilySpec* family = family_called(&FamilySpec::ai_toolkit_archs, split(arch.text(), ':').front());
  if (family != nullptr) return *family;
  TextList known;
  for (const FamilySpec& other : families())
    std::ranges::copy(other.ai_toolkit_archs, std::back_inserter(known));
  throw InputError("is an ai-toolkit job ",
                   arch ? concat("for ", shown_text(arch.text(), 40)) : "with no arch", ". Only those for ",
                   join(known, ", "), " can be imported. Start a project with halftune init.");
}

void take_toolkit_model(Draft& draft, KeyScope model, const KeyScope& train) {
  model.rename(
      {{"model_kwargs.text_encoder_path", "te_name_or_path"}, {"model_kwargs.vae_path", "vae_path"}});
  const SourceKey arch = model["arch"];
  draft.take_model(model["name_or_path"], &toolkit_family(model));
  arch.carried("model.path");
  if (arch.lower().ends_with("turbo"))
    draft.set(arch, "model.variant",
              name_of(arch.lower().ends_with("deturbo") ? Variant::base : Variant::distilled));
  draft.take_model_part(model["te_name_or_path"], "model.text_encoder");
  draft.take_model_part(model["vae_path"], "model.vae");
  const SourceKey extras = model["extras_name_or_path"];
  if (extras.text() != model["name_or_path"].text()) draft.take_companions(extras);
  extras.unused("It is the model itself.");
  // Here, unlike in other trainers' settings, "org/name/file.safetensors" is a file on the hub.
  if (const SourceKey adapter = model["assistant_lora_path"];
      !draft.find(adapter) && parse_hub_id(adapter.text())) {
    draft.copy(adapter, "model.training_adapter");
  } else {
    draft.take_model_part(adapter, "model.training_adapter");
  }

  const bool quantises = model["quantize"].flag();
  if (quantises) {
    model.add_defaults({{"qtype", "qfloat8"}});
    const SourceKey type = model["qtype"];
    const bool is_narrow = split(type.text(), '|').front().find_first_of("234") != std::string::npos &&
                           type.text().find('8') == std::string::npos;
    const BasePrecision wider =
        type.text().find("float8") != std::string::npos ? BasePrecision::fp8 : BasePrecision::int8;
    draft.take_quantisation(type, is_narrow ? BasePrecision::nf4 : wider, /*exact=*/false);
    model["quantize"].carried("precision.base");
  }
  model.unused("qtype", "quantize is off.");
  draft.translate(train["dtype"], quantises ? "precision.compute" : "precision.base", toolkit_dtypes());
  draft.take_offloading(model["layer_offloading"]);
  model.settle({{"quantize_te qtype_te", "Halftune holds only one block of the text encoder at a time."},
                {"lora_path", "Merge that LoRA into the model first, with halftune merge."},
                {"model_kwargs.match_target_res", "Halftune chooses the size of reference images itself."},
                {"low_vram layer_offloading_* *compile* *_device", housekeeping}});
}

void take_toolkit_network(Draft& draft, KeyScope network) {
  if (network.keys().empty())
    throw InputError(
        "has no network, so it is for a full fine-tune. Make that project with halftune init --task full.");
  network.rename({{"linear", "rank"}});
  network.add_defaults({{"type", "lora"}, {"lokr_full_rank", "true"}});
  const SourceKey type = network["type"];
  if (type.equals("dora")) {
    take_dora(draft, type, {}, /*of_outputs=*/true);
  } else if (!draft.translate(type, "adapter.kind",
                              {{"lora", "lora"}, {"locon", "lora"}, {"lokr", "lokr"}})) {
    type.refuse("none of lora, dora and lokr, its adapters that Halftune trains.");
  }
  if (type.equals("lokr")) take_lokr_factor(draft, network["lokr_factor"]);
  take_adapter_rank(draft, network["rank"], network["lokr_full_rank"]);
  draft.set(network["rank"], "adapter.alpha", static_cast<double>(draft.settings.adapter.rank));
  draft.copy(network["dropout"], "adapter.dropout");
  draft.copy_path(network["pretrained_lora_path"], "adapter.init_from");
  network.unused("alpha linear_alpha",
                 "ai-toolkit takes the rank as a transformer's alpha, whatever this says.");
  network.unused("conv conv_alpha lokr_* split_multistage_loras", "This adapter does not use it.");
  network.settle({{"network_kwargs.*_if_contains all_layers", "Halftune chooses layers by adapter.targets."},
                  {"transformer_only", "Halftune chooses layers by adapter.targets.", "true"}});
}

void take_toolkit_timesteps(Draft& draft, const KeyScope& train) {
  const SourceKey type = train["timestep_type"];
  const bool is_even = type.equals("linear") || type.equals("weighted");
  if (type.equals("sigmoid") || is_even) {
    draft.take_timestep_sampling(type, is_even ? TimestepSampling::uniform : TimestepSampling::logit_normal);
    draft.set(type, "train.timestep_shift", 1.0);
    if (type.equals("weighted"))
      type.approximated("Halftune draws them evenly too, but weights their losses alike.");
  } else if (type.lower().ends_with("shift")) {
    draft.take_timestep_sampling(type, TimestepSampling::uniform);
    type.approximated("Halftune shifts as is usual for training the model.");
  }
  constexpr std::string_view limits =
      "It counts places in a list. Set train.min_timestep and train.max_timestep.";
  train.settle(
      {{"timestep_type linear_timesteps*", "Set train.timestep_sampling and train.timestep_shift."},
       {"content_or_style", "Set train.timestep_shift: above 1 for content, below for style.", "balanced"},
       {"min_denoising_steps", limits},
       {"max_denoising_steps", limits, "999|1000"}});
}

void take_toolkit_training(Draft& draft, KeyScope train) {
  draft.copy(train["steps"], "train.steps");
  draft.copy(train["batch_size"], "train.batch_size");
  if (const SourceKey older = train["gradient_accumulation_steps"]; older.number() > 1) {
    draft.copy(older, "train.accumulation");
    older.approximated("There each batch counts as a step, and here each update. Divide train.steps by it.");
  } else {
    draft.copy(train["gradient_accumulation"], "train.accumulation");
  }
  train.unused("gradient_accumulation*", "The other key for accumulation counts.");
  draft.set(train["gradient_checkpointing"], "train.recompute",
            std::string(train["gradient_checkpointing"].flag() ? "on" : "off"));
  take_optimizer(draft, {.name = train["optimizer"],
                         .arguments = train.under("optimizer_params"),
                         .rate = train.first_on("unet_lr lr"),
                         .text_encoder_rate = train["text_encoder_lr"]});
  draft.copy(train["max_grad_norm"], "train.clip_norm");
  const SourceKey schedule = train["lr_scheduler"];
  draft.translate(schedule, "train.schedule",
                  {{"constant", "constant"}, {"constant_with_warmup", "constant"}, {"cosine", "cosine"}});
  if (schedule.equals("constant_with_warmup")) {
    train.add_defaults({{"lr_scheduler_params.num_warmup_steps", "1000"}});
    draft.copy(train["lr_scheduler_params.num_warmup_steps"], "train.warmup_steps");
  }
  draft.translate(train["loss_type"], "train.loss", {{"mse", "mse"}});
  draft.copy(train["noise_offset"], "train.noise_offset");
  if (const SourceKey averages = train["ema_config.use_ema"]; averages.flag()) {
    train.add_defaults({{"ema_config.ema_decay", "0.999"}});
    draft.copy(train["ema_config.ema_decay"], "train.ema_decay");
    averages.carried("train.ema_decay");
  }
  train.unused("ema_config.ema_decay", "EMA is off.");
  take_toolkit_timesteps(draft, train);
  train.unused(
      "diff_output_preservation_* blank_prompt_preservation_* differential_guidance_* guidance_loss_*",
      "It only tunes another key.");
  train.unused("bypass_guidance_embedding switch_boundary_every", "It is for other models.");
  train.settle(
      {{"train_unet", only_transformer, "true"},
       {"train_text_encoder", only_transformer},
       {"noise_scheduler", "Such a model is trained by flow matching.", "flowmatch"},
       {"diff_output_preservation", "Halftune has regularization images instead, with dataset.prior."},
       {"cache_text_embeddings unload_text_encoder xformers sdp attention_backend *_first_sample",
        housekeeping}});
}

void take_toolkit_dataset(Draft& draft, KeyScope entry, SourceKey trigger) {
  entry.rename({{"dataset_path", "folder_path"}, {"control_path_1", "control_path"}});
  entry.add_defaults({{"resolution", "512"}, {"num_repeats", "1"}});
  if (entry["trigger_word"]) trigger = entry["trigger_word"];
  const SourceKey resolution = entry["resolution"];
  const SourceKey references = entry["control_path"];
  const std::vector<double> sides = resolution.numbers();
  for (const double side : sides) {
    const std::size_t dataset = draft.add_dataset(entry["folder_path"]);
    draft.take_resolution(resolution, {side}, dataset);
    draft.take_repeats(entry["num_repeats"], dataset);
    if (!entry["is_reg"].flag()) {
      draft.copy(trigger, "dataset.trigger", dataset);
    } else if (draft.copy(entry["is_reg"], "dataset.prior", dataset)) {
      entry["is_reg"].approximated(
          "Regularization images join each step, where ai-toolkit gives them every other.");
    }
    for (const auto& [name, setting] : KeyScope::Pairs{{"caption_dropout_rate", "dataset.caption_dropout"},
                                                       {"token_dropout_rate", "dataset.tag_dropout"},
                                                       {"shuffle_tokens", "dataset.shuffle_tags"},
                                                       {"flip_x", "dataset.flip"},
                                                       {"random_crop", "dataset.random_crop"},
                                                       {"alpha_mask", "dataset.alpha_mask"}}) {
      draft.copy(entry[name], setting, dataset);
    }
    if (draft.settings.datasets[dataset].tag_dropout > 0)
      draft.copy(entry["keep_tokens"], "dataset.keep_tags", dataset);
    draft.copy_path(entry["mask_path"], "dataset.masks", dataset);
    if (references.text().find(", ") == std::string::npos)
      draft.copy_path(references, "dataset.references", dataset);
  }
  if (sides.size() > 1)
    resolution.approximated(
        "The folder is listed once for each size, so an epoch shows each image at all of them.");
  draft.copy(entry["buckets"], "train.buckets");
  if (!entry["mask_path"] && !entry["alpha_mask"].flag())
    entry.unused("mask_min_value", "There are no masks.");
  entry.unused("keep_tokens shrink_video_to_frames fps do_i2v", "It does nothing in this training.");
  entry.settle(
      {{"caption_ext", "Halftune reads captions from .txt and .caption files.", "txt|.txt|caption|.caption"},
       {"control_path*", "dataset.references takes one folder."},
       {"default_caption", "An image without a caption gets dataset.trigger."},
       {"mask_min_value", "In Halftune, what a mask hides never counts."},
       {"network_weight loss_multiplier scale num_frames", "Halftune has no such setting.", "1"},
       {"cache_* num_workers prefetch_factor", housekeeping}});
}

void take_toolkit_samples(Draft& draft, KeyScope common, SourceKey disabled, const std::string& trigger) {
  if (disabled.flag() || common.keys().empty()) {
    draft.set(disabled, "preview.every", 0.0);
    return common.unused("*", "Sampling is off.");
  }
  common.add_defaults({{"sample_every", "100"}});
  draft.copy(common["sample_every"], "preview.every");
  const SourceKey prompts = common["prompts"];
  if (common.under("samples").keys().empty()) {
    prompts.unlisted();
    for (std::size_t number = 0; const std::string& line : prompts.words())
      add_prompt_line(common, concat("samples.", number++), line);
  }
  prompts.unused("samples overrides it.");
  std::vector<KeyScope> samples = common.tables_of("samples");
  for (KeyScope& sample : samples) {
    for (const auto& [theirs, ours] : KeyScope::Pairs{{"neg", "negative_prompt"},
                                                      {"sample_steps", "diffusion_steps"},
                                                      {"guidance_scale", "cfg_scale"},
                                                      {"ctrl_img", "reference"},
                                                      {"ctrl_img_1", "reference"},
                                                      {"width", "width"},
                                                      {"height", "height"},
                                                      {"seed", "seed"}}) {
      const SourceKey key = sample[theirs] ? sample[theirs] : common[theirs];
      if (key.is_on() && !sample[ours]) sample.put(ours, key);
    }
    sample.settle({{"network_multiplier", "Previews show the LoRA at strength 1.", "1"}});
  }
  take_samples(draft, samples);
  for (std::string& prompt : draft.settings.preview.prompts)
    prompt = replace_all(prompt, "[trigger]", trigger);
  common.unused("neg sample_steps guidance_scale width height seed", "No sample takes it.");
  common.unused("fps num_frames", "It is for videos.");
  common.settle({{"walk_seed", "Each prompt takes the next seed.", "true"},
                 {"sampler", "Such a model is sampled by Euler's method.", "flowmatch"},
                 {"network_multiplier", "Previews show the LoRA at strength 1.", "1"},
                 {"format", housekeeping}});
}

}  // namespace

void read_ai_toolkit(Draft& draft, const KeyScope& job) {
  KeyScope keys = job.under("config.process.0");
  const SourceKey type = keys["type"];
  if (type && !type.equals("sd_trainer") && !type.equals("diffusion_trainer") && !type.equals("ui_trainer"))
    type.refuse("a job of ai-toolkit's that trains no ordinary LoRA.");
  type.carried("task");
  keys.add_defaults({{"train.steps", "1000"},
                     {"train.lr", "1e-6"},
                     {"train.lr_scheduler", "constant"},
                     {"train.timestep_type", "sigmoid"},
                     {"train.gradient_checkpointing", "true"},
                     {"save.dtype", "float16"},
                     {"save.save_every", "1000"}});
  take_toolkit_model(draft, keys.under("model"), keys.under("train"));
  take_toolkit_network(draft, keys.under("network"));
  take_toolkit_training(draft, keys.under("train"));
  draft.copy(keys["training_seed"], "train.seed");

  // The subject's folders come first, since a folder that the user chooses replaces the first.
  std::vector<KeyScope> datasets = keys.tables_of("datasets");
  std::ranges::stable_partition(datasets, [](const KeyScope& entry) { return !entry["is_reg"].flag(); });
  if (datasets.empty() || datasets.front()["is_reg"].flag())
    datasets.insert(datasets.begin(), keys.under("datasets.none"));
  for (const KeyScope& entry : datasets) take_toolkit_dataset(draft, entry, keys["trigger_word"]);
  keys["trigger_word"].unused("Each dataset has its own.");
  take_toolkit_samples(draft, keys.under("sample"), keys["train.disable_sampling"],
                       keys["trigger_word"].text());

  draft.copy(job["config.name"], "output.name");
  draft.translate(keys["save.dtype"], "output.dtype", toolkit_dtypes());
  draft.copy(keys["save.save_every"], "checkpoint.every");
  if (const SourceKey kept = keys["save.max_step_saves_to_keep"];
      kept.is_on() && draft.set(kept, "checkpoint.keep", std::max(2.0, kept.number()))) {
    kept.approximated("checkpoint.keep prunes checkpoints only: exports always stay.");
  }
  keys.unused("save.save_format", "It is for whole models.");
  keys.settle({{"training_folder", "Results go to output.dir, in the project's folder."},
               {"device sqlite_db_path performance_log_every log_dir logging.* save.push_to_hub save.hf_*",
                housekeeping}});
  job.unused("job meta.*", "It only describes the job.");
  job.settle({{"config.process.[1-9]*", "Only the first process is imported."}});
}

}  // namespace halftune
