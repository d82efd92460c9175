#include <ctime>
#include <set>

#include "formats/public_names.h"
#include "tasks/images/methods.h"

namespace halftune {
namespace {

std::string python_bool(bool value) { return value ? "True" : "False"; }

std::string json_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Metadata model_metadata(const StoredImageModel& model) {
  Metadata metadata = model.metadata(TaskKind::lora);
  metadata.insert({{"ss_v_parameterization", python_bool(model.summary.prediction == Prediction::v)},
                   {"ss_zero_terminal_snr", python_bool(model.summary.zero_terminal_snr)},
                   {"ss_sd_model_name", public_name(model.path)}});
  return metadata;
}

Metadata dataset_metadata(const ImageJob& job) {
  std::map<std::string, std::map<std::string, std::int64_t>> tags;
  std::map<std::string, std::map<std::string, std::int64_t>> folders;
  std::map<Size, std::int64_t> bucket_counts;
  std::int64_t examples = 0;
  for (const DatasetImage& image : job.examples.images()) {
    for (const std::string& tag : split(image.caption, ',')) {
      if (!trim(tag).empty()) ++tags[image.folder][std::string(trim(tag))];
    }
    ++folders[image.folder]["img_count"];
    folders[image.folder]["n_repeats"] = image.repeats;
    bucket_counts[image.bucket] += image.repeats;
    examples += image.repeats;
  }
  nlohmann::json buckets = nlohmann::json::object();
  for (const auto& [size, count] : bucket_counts) {
    const std::string number = concat(buckets.size());
    buckets[number] = {{"resolution", {size.width, size.height}}, {"count", count}};
  }
  const std::int64_t side = job.examples.resolution();
  Metadata metadata = {{"ss_tag_frequency", json_text(tags)},
                       {"ss_dataset_dirs", json_text(folders)},
                       {"ss_bucket_info", json_text({{"buckets", buckets}})},
                       {"ss_enable_bucket", python_bool(job.settings.train.buckets)},
                       {"ss_num_train_images", concat(examples)},
                       {"ss_resolution", concat("(", side, ", ", side, ")")},
                       {"modelspec.resolution", concat(side, "x", side)}};
  if (!job.examples.priors().empty()) {
    metadata["ss_num_reg_images"] = concat(job.examples.priors().size());
    metadata["ss_prior_loss_weight"] = concat(job.settings.train.prior_weight);
  }
  std::set<std::string> triggers;
  for (const DatasetSettings& dataset : job.settings.datasets) {
    if (!dataset.prior) triggers.insert(dataset.trigger);
  }
  triggers.erase("");
  if (!triggers.empty()) metadata["modelspec.trigger_phrase"] = join(triggers, ", ");
  return metadata;
}

std::string optimizer_text(const TrainSettings& train) {
  const std::string decay = concat("weight_decay=", train.weight_decay);
  const std::string usual = concat(decay, ",betas=(", train.beta1, ", ", train.beta2, ")");
  switch (train.optimizer) {
    case OptimizerKind::adamw8bit:
      return concat("bitsandbytes.optim.adamw.AdamW8bit(", usual, ")");
    case OptimizerKind::adafactor:
      return concat("transformers.optimization.Adafactor(", decay,
                    ",relative_step=False,scale_parameter=False)");
    case OptimizerKind::prodigy:
      return concat("prodigyopt.prodigy.Prodigy(", usual, ",d_coef=", train.prodigy_coefficient,
                    ",decouple=True,use_bias_correction=True,safeguard_warmup=True)");
    case OptimizerKind::adamw:
      break;
  }
  return concat("torch.optim.adamw.AdamW(", usual, ")");
}

std::string number_or_none(double number) { return number > 0 ? concat(number) : "None"; }

// kohya has these only where all datasets agree.
Metadata variation_metadata(const std::vector<DatasetSettings>& datasets) {
  const auto of = [](const DatasetSettings& dataset) -> Metadata {
    return {{"ss_shuffle_caption", python_bool(dataset.shuffle_tags)},
            {"ss_keep_tokens", concat(dataset.keep_tags)},
            {"ss_caption_tag_dropout_rate", concat(dataset.tag_dropout)},
            {"ss_caption_dropout_rate", concat(dataset.caption_dropout)},
            {"ss_flip_aug", python_bool(dataset.flip)},
            {"ss_random_crop", python_bool(dataset.random_crop)}};
  };
  Metadata shared = of(datasets.front());
  for (const DatasetSettings& dataset : datasets) {
    std::erase_if(shared,
                  [own = of(dataset)](const auto& entry) { return own.at(entry.first) != entry.second; });
  }
  return shared;
}

// kohya's "shift" is logit-normal and its "sigma" is even. Both are then shifted.
Metadata timestep_metadata(const ImageJob& job) {
  if (job.model.summary.prediction != Prediction::flow) return {};
  const TrainSettings& train = job.settings.train;
  return {{"ss_timestep_sampling", train.timestep_sampling == TimestepSampling::uniform ? "sigma" : "shift"},
          {"ss_discrete_flow_shift", number_or_none(train.timestep_shift.value_or(0))}};
}

Metadata training_metadata(const ImageJob& job, const RunPlan& plan) {
  const TrainSettings& train = job.settings.train;
  const Precision base = plan.precision.storage_of(job.model.components.front().name);
  return {{"ss_training_started_at", concat(std::time(nullptr))},
          {"ss_max_train_steps", concat(job.steps())},
          {"ss_batch_size_per_device", concat(train.batch_size)},
          {"ss_gradient_accumulation_steps", concat(train.batches_per_step())},
          {"ss_gradient_checkpointing", python_bool(!plan.memory.recomputed.empty())},
          {"ss_learning_rate", concat(train.learning_rate)},
          {"ss_lr_scheduler", name_of(train.schedule)},
          {"ss_lr_warmup_steps", concat(train.warmup_steps)},
          {"ss_optimizer", optimizer_text(train)},
          {"ss_text_encoder_lr", number_or_none(train.text_encoder_learning_rate.value_or(0))},
          {"ss_lr_scheduler_num_cycles", concat(train.cycles)},
          {"ss_network_dropout", number_or_none(job.settings.adapter.dropout)},
          {"ss_noise_offset", number_or_none(train.noise_offset)},
          {"ss_min_timestep", concat(train.min_timestep)},
          {"ss_max_timestep", concat(train.max_timestep)},
          {"ss_loss_type", train.loss == LossKind::mse ? "l2" : name_of(train.loss)},
          {"ss_huber_c", concat(train.huber_c)},
          {"ss_huber_schedule", name_of(train.huber_schedule)},
          {"ss_validation_split", concat(job.settings.validation.share)},
          {"ss_max_grad_norm", concat(train.clip_norm)},
          {"ss_min_snr_gamma", number_or_none(train.min_snr_gamma)},
          {"ss_mixed_precision", base == Precision::fp32 ? "no" : name_of(base)},
          {"ss_clip_skip", job.settings.model.clip_skip > 1 ? concat(job.settings.model.clip_skip) : "None"},
          {"ss_seed", concat(train.seed)}};
}

}  // namespace

ExportRecipe lora_recipe(const ImageJob& job, const RunPlan& plan, const Adapter& adapter) {
  ExportRecipe recipe{.metadata = model_metadata(job.model),
                      .steps_per_epoch = job.examples.batches().steps_per_epoch()};
  recipe.metadata.merge(dataset_metadata(job));
  recipe.metadata.merge(training_metadata(job, plan));
  recipe.metadata.merge(timestep_metadata(job));
  recipe.metadata.merge(variation_metadata(job.settings.datasets));
  nlohmann::json arguments = kind_of(adapter.modules()).options(adapter.modules(), ExportFormat::kohya);
  const bool is_lycoris = arguments.contains("algo");
  recipe.metadata.try_emplace("ss_network_module", "networks.lora");
  if (is_lycoris) recipe.metadata["ss_network_module"] = "lycoris.kohya";
  if (job.settings.train.lora_plus != 1)
    arguments["loraplus_lr_ratio"] = concat(job.settings.train.lora_plus);
  AdapterModules convolutions;
  for (const auto& [path, module] : adapter.modules()) {
    const std::vector<LoraName> names = job.model.lora_names(path);
    const LoraName& name = *std::ranges::find_if(
        names,
        [stacks = module.kind->spec.stacks](const LoraName& at) { return stacks || at.fused_rows == 0; });
    if (name.fused_rows > 0 || name.swapped_rows > 0) {
      recipe.moved_rows[path] = name;
    } else {
      recipe.kohya_names[path] = name.name;
    }
    recipe.alphas[path] = module.alpha;
    if (const Shape shape = job.weight_shape(path); shape.size() == 4 && shape[2] == 3)
      convolutions.emplace(path, module);
  }
  // LyCORIS adapts them unless their rank is 0.
  if (is_lycoris || !convolutions.empty()) arguments["conv_dim"] = concat(usual_module(convolutions).rank);
  if (!convolutions.empty()) arguments["conv_alpha"] = concat(usual_module(convolutions).alpha);
  if (!arguments.empty()) recipe.metadata["ss_network_args"] = json_text(arguments);
  return recipe;
}

}  // namespace halftune
