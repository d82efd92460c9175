#include "project/consistency.h"

#include <ranges>

#include "base/error.h"
#include "families/family.h"
#include "project/idle_keys.h"

namespace halftune {
namespace {

constexpr double lowest_prodigy_rate = 0.01;
constexpr double highest_plain_rate = 0.1;

const char* model_noun(Medium medium) {
  return medium == Medium::text ? "a language model" : "a diffusion model";
}

// A flow model samples with Euler whatever is asked, and its runs' records say so.
bool asks_for_change(const Setting& setting, const Settings& settings, std::size_t dataset,
                     const FamilySpec* family) {
  if (setting.key == "preview.sampler" && family != nullptr && family->flow)
    return settings.preview.sampler.value_or(Sampler::euler) != Sampler::euler;
  return setting.is_set(settings, dataset);
}

// Regularization images that a task took for the subject's would ruin it, so this is no mere warning.
void require_sound_priors(const Settings& settings) {
  const Setting& prior = *find_setting("dataset.prior");
  for (std::size_t index = 0; index < settings.datasets.size(); ++index) {
    const DatasetSettings& dataset = settings.datasets[index];
    if (!dataset.prior) continue;
    if (!prior.applies_to(settings.task)) {
      throw InputError(prior.numbered_key(index), ": regularization images are for the tasks lora and full. ",
                       "Remove that dataset.");
    }
    for (const DatasetSettings& subject : settings.datasets) {
      if (!subject.prior) require_apart(subject, dataset);
    }
    if (dataset.generate > 0 && !dataset.references.empty()) {
      throw InputError(
          "dataset.", index,
          ".generate makes images that have no references. Remove it, or that dataset's references.");
    }
    if (dataset.generate > 0 && trim(dataset.trigger).empty()) {
      throw InputError("dataset.", index, ".generate needs a prompt. Set that dataset's trigger to the ",
                       "subject's class, such as \"a dog\".");
    }
  }
  if (!settings.datasets.empty() && std::ranges::all_of(settings.datasets, &DatasetSettings::prior)) {
    throw InputError("Every dataset has prior = true. Add one with images of the subject.");
  }
}

}  // namespace

void require_apart(const DatasetSettings& subject, const DatasetSettings& regularization) {
  if (std::error_code absent;
      subject.path == regularization.path || fs::equivalent(subject.path, regularization.path, absent)) {
    throw InputError(regularization.path.string(),
                     ": holds the subject's images. Name another folder for the ",
                     "regularization images, which show others of its kind.");
  }
}

void require_side_for(const FamilySpec& family, const std::string& name, std::int64_t side) {
  const std::int64_t multiple = family.side_multiple;
  if (side % multiple == 0) return;
  throw InputError(name, " is ", side, ", but the sides of ", family.title, "'s images are multiples of ",
                   multiple, ". Use ", std::max(multiple, (side + multiple / 2) / multiple * multiple), ".");
}

void require_suited_to(const FamilySpec& family, const Settings& settings) {
  if (!family.trains(settings.task)) {
    const auto tasks = family.tasks | std::views::transform(name_of<TaskKind>);
    throw InputError("task: ", name_of(settings.task), " is not for ", family.title, ". Use ",
                     join(tasks, " or "), ".");
  }
  // Without its references, an edit's instructions and results would teach nonsense.
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    if (setting.name() != "references" || family.takes_references || !setting.is_set(settings, dataset))
      return;
    throw InputError(dataset == 0 ? setting.key : setting.numbered_key(dataset), ": ", family.title,
                     " takes no reference images. Remove that key, or train a model that edits images.");
  });
  const auto require_side = [&](const std::string& key, std::optional<std::int64_t> side) {
    if (side && family.medium == Medium::images) require_side_for(family, key, *side);
  };
  require_side("train.resolution", settings.train.resolution);
  require_side("preview.width", settings.preview.width);
  require_side("preview.height", settings.preview.height);
  for (std::size_t index = 0; index < settings.datasets.size(); ++index)
    require_side(concat("dataset.", index, ".resolution"), settings.datasets[index].resolution);
}

void require_format_for(Medium medium, TaskKind task, const OutputSettings& output) {
  const ExportFormat format = output.format_for(medium, task);
  if (const auto formats = export_formats(medium, task); std::ranges::count(formats, format) == 0) {
    TextList names(formats.size());
    std::ranges::transform(formats, names.begin(), name_of<ExportFormat>);
    throw InputError("output.format: ", name_of(format), " is not a format for ",
                     medium_of(format) != medium ? model_noun(medium) : "the task " + name_of(task), ". Use ",
                     join(names, " or "), ".");
  }
  if (exports_folder(format, task) &&
      std::ranges::count(spelled("checkpoints", "previews", "tensorboard"), output.name) > 0) {
    throw InputError("output.name: the run keeps its ", output.name,
                     " in a folder of that name. Choose another.");
  }
}

void require_consistent(const Settings& settings, Medium medium) {
  if (medium == Medium::text && !trains_adapter(settings.task) && settings.task != TaskKind::full) {
    throw InputError("task: ", name_of(settings.task), " is for diffusion models. Use lora, full or dpo.");
  }
  if (medium == Medium::images && settings.task == TaskKind::dpo)
    throw InputError("task: dpo is for language models. Use lora.");
  if (settings.task == TaskKind::full && settings.precision.quantisation() != Quantisation::none) {
    throw InputError(
        "precision.base: ", name_of(*settings.precision.base),
        " is for a frozen model, and the task full trains the model itself. Use fp16, bf16 or fp32, ",
        "or the task lora.");
  }
  if (settings.precision.matmul == Matmul::eight_bit) {
    if (!is_eight_bit(settings.precision.quantisation()))
      throw InputError(
          R"(precision.matmul: 8bit needs an eight-bit base. Set precision.base to "int8" or "fp8", or use "half".)");
    if (settings.adapter.kind == AdapterType::loha)
      throw InputError(
          R"(precision.matmul: 8bit cannot serve a LoHa, which changes the weights before they are multiplied. Use "half".)");
  }
  require_format_for(medium, settings.task, settings.output);
  if (medium == Medium::images) require_sound_priors(settings);
  if (settings.controlnet.canny_low > settings.controlnet.canny_high) {
    throw InputError("controlnet.canny_low is above controlnet.canny_high. Swap them.");
  }
  const TrainSettings& train = settings.train;
  if (train.min_timestep >= train.max_timestep) {
    throw InputError("train.min_timestep is ", train.min_timestep, ", which leaves no timestep below ",
                     "train.max_timestep, ", train.max_timestep, ". Lower the first or raise the second.");
  }
  if (train.shard == Switch::on && train.offload == Switch::on)
    throw InputError(
        R"(train.shard and train.offload are both on, but sharded blocks cannot be offloaded. Set one to "auto".)");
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
  if (!setting.is_set(settings, dataset)) return std::nullopt;
  return concat(dataset == 0 ? setting.key : setting.numbered_key(dataset), " has no effect without ", need,
                ".");
}

std::vector<std::string> idle_flag_warnings(const Settings& settings, const FamilySpec& family) {
  std::vector<std::string> warnings;
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    if (setting.applies_to(family.medium) && !setting.applies_to(&family) &&
        asks_for_change(setting, settings, dataset, &family))
      warnings.push_back(
          concat("--", replace_all(setting.name(), "_", "-"), " has no effect on this model."));
  });
  return warnings;
}

std::vector<std::string> settings_warnings(const Settings& settings, Medium medium,
                                           const FamilySpec* family) {
  std::vector<std::string> warnings;
  const auto applies = [&](const Setting& setting) {
    return setting.applies_to(medium, settings.task) && setting.applies_to(family);
  };
  for_each_value(settings, [&](const Setting& setting, std::size_t dataset) {
    if (applies(setting) || !asks_for_change(setting, settings, dataset, family)) return;
    warnings.push_back(concat(dataset == 0 ? setting.key : setting.numbered_key(dataset),
                              " has no effect on ",
                              !setting.applies_to(medium)   ? model_noun(medium)
                              : !setting.applies_to(family) ? family->title
                                                            : "the task " + name_of(settings.task),
                              "."));
  });
  for (const IdleKey& idle : idle_keys(settings, medium)) {
    if (!applies(*find_setting(idle.key))) continue;
    if (const auto warning = idle_key_warning(settings, idle.key, idle.dataset, idle.need))
      warnings.push_back(*warning);
  }
  const TrainSettings& train = settings.train;
  if (train.optimizer != OptimizerKind::prodigy && train.learning_rate >= highest_plain_rate) {
    warnings.push_back(concat("train.learning_rate is ", train.learning_rate,
                              ", which ruins the result with ", name_of(train.optimizer),
                              ". Such rates belong to prodigy; 1e-4 is usual."));
  }
  return warnings;
}

}  // namespace halftune
