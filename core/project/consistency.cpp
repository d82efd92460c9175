#include "project/consistency.h"

#include "base/error.h"
#include "project/schema.h"

namespace halftune {
namespace {

constexpr double lowest_prodigy_rate = 0.01;
constexpr double highest_plain_rate = 0.1;

const char* model_noun(Medium medium) {
  return medium == Medium::text ? "a language model" : "a diffusion model";
}

}  // namespace

void require_format_for(Medium medium, const OutputSettings& output) {
  const ExportFormat format = output.format_for(medium);
  if (medium_of(format) != medium) {
    throw InputError("output.format: ", name_of(format), " is not a format for ", model_noun(medium),
                     ". Use ", medium == Medium::text ? "peft or gguf." : "kohya or diffusers.");
  }
  if (format == ExportFormat::peft && (output.name == "checkpoints" || output.name == "previews")) {
    throw InputError("output.name: the run keeps its ", output.name,
                     " in a folder of that name. Choose another.");
  }
}

void require_consistent(const Settings& settings, Medium medium) {
  require_format_for(medium, settings.output);
  const TrainSettings& train = settings.train;
  if (train.min_timestep >= train.max_timestep) {
    throw InputError("train.min_timestep is ", train.min_timestep, ", which leaves no timestep below ",
                     "train.max_timestep, ", train.max_timestep, ". Lower the first or raise the second.");
  }
  if (train.optimizer != OptimizerKind::prodigy) return;
  if (train.learning_rate < lowest_prodigy_rate) {
    throw InputError("train.learning_rate is ", train.learning_rate,
                     ", but it only multiplies the rate that ",
                     "prodigy finds, so nearly nothing would be learned. Set it to 1.");
  }
  if (train.text_encoder_learning_rate.value_or(train.learning_rate) != train.learning_rate) {
    throw InputError(
        "train.text_encoder_learning_rate cannot differ with prodigy, which finds one rate for all. ",
        "Remove it, or choose another train.optimizer.");
  }
  if (train.lora_plus != 1) {
    throw InputError("train.lora_plus cannot be used with prodigy, which finds one rate for all. ",
                     "Set it to 1, or choose another train.optimizer.");
  }
}

std::optional<std::string> idle_key_warning(const Settings& settings, const char* key, std::size_t dataset,
                                            const char* need) {
  const Setting& setting = *find_setting(key);
  if (setting.read(settings, dataset) == setting.default_value()) return std::nullopt;
  return concat(dataset == 0 ? setting.key : setting.numbered_key(dataset), " has no effect without ", need,
                ".");
}

std::vector<std::string> settings_warnings(const Settings& settings, Medium medium) {
  std::vector<std::string> warnings;
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    if (setting.applies_to(medium) || setting.read(settings, dataset) == setting.default_value()) return;
    warnings.push_back(concat(dataset == 0 ? setting.key : setting.numbered_key(dataset),
                              " has no effect on ", model_noun(medium), "."));
  });
  const auto needs = [&](const char* key, bool met, const char* need, std::size_t dataset = 0) {
    if (met || !find_setting(key)->applies_to(medium)) return;
    if (const auto warning = idle_key_warning(settings, key, dataset, need)) warnings.push_back(*warning);
  };
  for (std::size_t index = 0; const DatasetSettings& dataset : settings.datasets) {
    needs("dataset.keep_tags", dataset.shuffle_tags || dataset.tag_dropout > 0, "shuffle_tags or tag_dropout",
          index++);
  }
  const TrainSettings& train = settings.train;
  needs("train.cycles", train.schedule == Schedule::cosine_with_restarts,
        "the schedule cosine_with_restarts");
  needs("train.prodigy_coefficient", train.optimizer == OptimizerKind::prodigy, "the optimizer prodigy");
  for (const char* key : {"train.beta1", "train.beta2"}) {
    needs(key, train.optimizer != OptimizerKind::adafactor, "another optimizer than adafactor");
  }
  for (const char* key : {"train.huber_c", "train.huber_schedule"}) {
    needs(key, train.loss != LossKind::mse, "the loss huber or smooth_l1");
  }
  for (const char* key : {"validation.every", "validation.timesteps"}) {
    needs(key, settings.validation.share > 0, "a validation.share");
  }
  needs("preview.top_p", settings.preview.temperature > 0, "a preview.temperature");
  const AdapterSettings& adapter = settings.adapter;
  needs("train.text_encoder_learning_rate", adapter.text_encoder || !adapter.init_from.empty(),
        "adapter.text_encoder");
  for (const char* key : {"adapter.conv_rank", "adapter.conv_alpha"}) {
    needs(key, adapter.targets.patterns || adapter.targets.preset == TargetPreset::all,
          "adapter.targets = \"all\"");
  }
  if (train.optimizer != OptimizerKind::prodigy && train.learning_rate >= highest_plain_rate) {
    warnings.push_back(concat("train.learning_rate is ", train.learning_rate,
                              ", which ruins an adapter with ", name_of(train.optimizer),
                              ". Such rates belong to prodigy; 1e-4 is usual."));
  }
  return warnings;
}

}  // namespace halftune
