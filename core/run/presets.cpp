#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "base/strings.h"
#include "project/model_defaults.h"
#include "project/schema.h"
#include "run/check_totals.h"
#include "run/new_project.h"

namespace halftune {
namespace {

struct GoalPreset {
  std::int64_t rank = 0;
  double scale = 1;
  TargetPreset targets = TargetPreset::standard;
  std::int64_t vectors = 0;  // of an embedding
  bool is_subject = false;   // a thing that the trigger comes to name
  // A sample is one image in one step.
  std::int64_t samples_per_image = 0;
  std::int64_t fewest_samples = 0;
  std::int64_t most_samples = 0;
  std::array<std::string_view, 3> scenes;
};

// In the order of Goal. A style lies partly in textures, which the 3x3 convolutions draw.
constexpr std::array<GoalPreset, 3> goal_presets = {{
    {.rank = 16,
     .vectors = 4,
     .is_subject = true,
     .samples_per_image = 100,
     .fewest_samples = 1000,
     .most_samples = 3000,
     .scenes = {"close-up portrait", "walking in a park", "sitting in a cafe at night"}},
    {.rank = 32,
     .scale = 0.5,
     .targets = TargetPreset::all,
     .vectors = 4,
     .samples_per_image = 50,
     .fewest_samples = 1500,
     .most_samples = 5000,
     .scenes = {"a village by a lake", "portrait of an old sailor", "a bowl of fruit on a table"}},
    {.rank = 8,
     .vectors = 2,
     .is_subject = true,
     .samples_per_image = 80,
     .fewest_samples = 800,
     .most_samples = 2000,
     .scenes = {"in a garden", "on a beach", "in the snow"}},
}};

// What changes between two images takes more pairs to learn than a subject takes images.
constexpr GoalPreset edit_preset = {
    .rank = 32, .samples_per_image = 50, .fewest_samples = 1500, .most_samples = 4000};

constexpr std::int64_t largest_toy_resolution = 128;
constexpr std::int64_t quick_preview_steps = 12;

bool trains_on_cpu(const CheckReport& report) { return report.device.starts_with("cpu"); }

// A GPU reports a little less than the size that it is sold as.
bool has_gpu_of(const CheckReport& report, std::int64_t gib) {
  return !trains_on_cpu(report) && report.device_bytes >= (gib << 30U) / 10 * 9;
}

std::int64_t rounded_to_50(std::int64_t steps) { return std::max<std::int64_t>(1, (steps + 25) / 50) * 50; }

// Different ones, from all over the dataset.
template <typename Example>
std::vector<std::string> samples_of(const std::vector<Example>& examples, std::string Example::* field,
                                    std::size_t most) {
  std::vector<std::string> samples;
  const std::size_t count = std::min(most, examples.size());
  for (std::size_t index = 0; index < count; ++index) {
    const std::string& sample = examples[index * examples.size() / count].*field;
    if (!sample.empty() && std::ranges::count(samples, sample) == 0) samples.push_back(sample);
  }
  return samples;
}

bool is_toy(const CheckReport& report) { return report.model.resolution <= largest_toy_resolution; }

const ImagePresets& presets_of(const CheckReport& report) {
  return family_named(report.model.family).presets;
}

bool has_trigger(const Settings& settings) { return !settings.datasets.front().trigger.empty(); }

// Their checkpoints and exports take gigabytes.
bool trains_whole_layers(const Settings& settings) {
  return settings.task == TaskKind::controlnet || settings.task == TaskKind::full;
}

// Such a model draws mostly with its convolutions, learns nothing at the usual rates, and knows few words.
void choose_for_toy_model(Settings& settings, const CheckReport& report) {
  // Its operations take less time than handing them to another thread, above all on a busy machine.
  settings.train.threads = 1;
  // In the order of TaskKind.
  constexpr std::array rates = {4e-3, 2e-3, 2e-2, 1e-3};
  if (settings.task == TaskKind::lora) settings.adapter.targets = {TargetPreset::all};
  const std::int64_t steps = settings.task == TaskKind::controlnet ? 600 : 300;
  settings.train.steps = steps;
  settings.train.batch_size = std::clamp<std::int64_t>(std::ssize(report.images), 1, 4);
  settings.train.learning_rate = rates.at(static_cast<std::size_t>(settings.task));
  settings.train.warmup_steps = 10;
  settings.checkpoint.every = steps / 3;
  settings.preview.every = steps / 6;
  settings.preview.prompts = samples_of(report.images, &CheckedImage::caption, 4);
  settings.preview.steps = quick_preview_steps;
  settings.preview.guidance = 1.5;
}

// However large the dataset, each image is seen a few times.
void choose_steps(TrainSettings& train, const GoalPreset& preset, const CheckReport& report) {
  const std::int64_t images = std::ssize(report.images);
  const std::int64_t samples = std::clamp(preset.samples_per_image * images, preset.fewest_samples,
                                          std::max(preset.most_samples, 3 * images));
  train.steps = rounded_to_50(samples / (train.batch_size * train.accumulation));
}

// The first whose state fits beside the weights, their gradients and a half-precision copy.
OptimizerKind optimizer_that_fits(const CheckReport& report, std::int64_t frozen_gib) {
  constexpr std::int64_t bytes_without_state = 4 + 4 + 2;
  const std::int64_t room =
      report.device_bytes / 10 * 9 - ((frozen_gib + presets_of(report).step_gib) << 30U);
  for (const auto& [optimizer, state_bytes] :
       {std::pair{OptimizerKind::adamw, 8}, {OptimizerKind::adamw8bit, 2}}) {
    if (report.adapter_parameters * (bytes_without_state + state_bytes) <= room) return optimizer;
  }
  return OptimizerKind::adafactor;
}

void choose_for_lora(Settings& settings, const GoalPreset& preset, const CheckReport& report) {
  if (presets_of(report).has_convolutions) {
    settings.adapter.targets = {preset.targets};
  } else {
    settings.adapter.scale = 1;
  }
  settings.adapter.text_encoder = preset.is_subject && has_trigger(settings) &&
                                  presets_of(report).trains_text_encoder && has_gpu_of(report, 8);
  const bool in_pairs = report.images.size() >= 10 && !has_references(settings) &&
                        has_gpu_of(report, presets_of(report).gib_for_pairs);
  settings.train.batch_size = in_pairs ? 2 : 1;
  // Rounded, so that the project file shows a short number.
  settings.train.learning_rate = std::round(presets_of(report).lora_rate * (in_pairs ? 1.5e7 : 1e7)) / 1e7;
  choose_steps(settings.train, preset, report);
}

// It ignores its control for thousands of steps, and then follows it rather suddenly.
void choose_for_controlnet(Settings& settings, const CheckReport& report) {
  constexpr std::int64_t images_in_a_step = 4;
  TrainSettings& train = settings.train;
  train.optimizer = optimizer_that_fits(report, presets_of(report).frozen_gib);
  train.batch_size = has_gpu_of(report, presets_of(report).gib_for_controlnet_batches) ? images_in_a_step : 1;
  train.accumulation = images_in_a_step / train.batch_size;
  train.learning_rate = 1e-5;
  train.schedule = Schedule::constant;
  choose_steps(train, {.samples_per_image = 20, .fewest_samples = 20'000, .most_samples = 60'000}, report);
  // Without a prompt, it has to read the control.
  for (DatasetSettings& dataset : settings.datasets) dataset.caption_dropout = 0.5;
}

void choose_for_embedding(Settings& settings, const GoalPreset& preset, const CheckReport& report) {
  settings.train.learning_rate = presets_of(report).embedding_rate;
  choose_steps(settings.train, preset, report);
}

void choose_for_whole_model(Settings& settings, const GoalPreset& preset, const CheckReport& report) {
  TrainSettings& train = settings.train;
  settings.adapter.text_encoder = preset.is_subject && has_trigger(settings) &&
                                  presets_of(report).trains_text_encoder && has_gpu_of(report, 24);
  train.optimizer = optimizer_that_fits(report, 0);
  // A few images soon make a model forget the rest.
  const bool many = report.images.size() >= 1000;
  train.accumulation = many ? 4 : 1;
  train.learning_rate = many ? 1e-5 : preset.is_subject ? 2e-6 : 5e-6;
  choose_steps(train, preset, report);
}

void choose_training(Settings& settings, const GoalPreset& preset, const CheckReport& report) {
  switch (settings.task) {
    case TaskKind::lora:
    case TaskKind::dpo:
      choose_for_lora(settings, preset, report);
      break;
    case TaskKind::controlnet:
      choose_for_controlnet(settings, report);
      break;
    case TaskKind::embedding:
      choose_for_embedding(settings, preset, report);
      break;
    case TaskKind::full:
      choose_for_whole_model(settings, preset, report);
      break;
  }
  TrainSettings& train = settings.train;
  train.warmup_steps = *train.steps / 20;
  // Min-SNR would give the last timestep of such a schedule no weight at all.
  if (find_setting("train.min_snr_gamma")->applies_to(&family_named(report.model.family)))
    train.min_snr_gamma = report.model.zero_terminal_snr ? 0 : 5;
  if (trains_on_cpu(report) && presets_of(report).may_lower_resolution)
    train.resolution = smallest_preset_resolution;
  if (!trains_on_cpu(report) && !has_gpu_of(report, presets_of(report).gib_for_own_resolution)) {
    train.resolution = std::min<std::int64_t>(report.model.resolution, 768);
  }
}

void choose_intervals(Settings& settings, const CheckReport& report) {
  const bool large = trains_whole_layers(settings);
  const std::int64_t interval = rounded_to_50(*settings.train.steps / (large ? 8 : 10));
  settings.checkpoint.every = interval * (large ? 2 : 1);
  if (large) settings.checkpoint.keep = 2;
  settings.preview.every = interval * (trains_on_cpu(report) ? 2 : 1);
}

void choose_previews(Settings& settings, const GoalPreset& preset, const CheckReport& report) {
  PreviewSettings& preview = settings.preview;
  const std::string& trigger = settings.datasets.front().trigger;
  const std::size_t count = trains_on_cpu(report) ? 1 : preset.scenes.size();
  if (trains_on_cpu(report) &&
      with_model_defaults({}, report.model, /*bf16=*/false).preview.steps > quick_preview_steps)
    preview.steps = quick_preview_steps;
  // With no trigger, only its captions call up a subject or an embedding. A style shows in any scene.
  // The prompts of a ControlNet or an edit must fit the images that steer them.
  if (settings.task == TaskKind::controlnet || has_references(settings) ||
      (trigger.empty() && (preset.is_subject || settings.task == TaskKind::embedding))) {
    preview.prompts = samples_of(report.images, &CheckedImage::caption, count);
    return;
  }
  preview.prompts.clear();
  for (const std::string_view scene : std::span(preset.scenes).first(count)) {
    preview.prompts.push_back(concat(trigger, trigger.empty() ? "" : ", ", scene));
  }
}

// A folder that has images is the user's own, and is left as it is.
void choose_regularization_images(Settings& settings, const CheckReport& report) {
  const bool has_some = std::ranges::any_of(report.images, &CheckedImage::prior);
  const std::int64_t wanted = is_toy(report)          ? 24
                              : trains_on_cpu(report) ? 16
                                                      : presets_of(report).regularization_images;
  for (DatasetSettings& dataset : settings.datasets) {
    if (dataset.generate > 0) dataset.generate = has_some ? 0 : wanted;
  }
}

void choose_for_text(Settings& settings, const CheckReport& report) {
  // Preferences are soon overlearned, and the model then forgets how to write.
  const bool of_pairs = settings.task == TaskKind::dpo;
  const std::int64_t passes = of_pairs ? 1 : 3;
  constexpr std::int64_t fewest_steps = 100;
  constexpr std::int64_t most_held_out = 200;
  const std::int64_t examples = std::ssize(report.texts);
  std::int64_t tokens = 0;
  for (const CheckedText& text : report.texts) tokens += text.tokens;

  const bool is_full = settings.task == TaskKind::full;
  if (!is_full) settings.adapter.scale = 2;
  TrainSettings& train = settings.train;
  train.sequence_length = report.sequence_length;
  // A step of up to eight examples, in batches that are on average no longer than one sequence.
  const std::int64_t step_size = std::clamp<std::int64_t>(examples / 16, 1, 8);
  train.batch_size = std::clamp<std::int64_t>(report.sequence_length * examples / tokens, 1, step_size);
  train.accumulation = step_size / train.batch_size;
  train.steps =
      std::max(fewest_steps, rounded_to_50(passes * examples / (train.batch_size * train.accumulation)));
  train.learning_rate = of_pairs || is_full ? 2e-5 : 2e-4;
  if (is_full) train.optimizer = optimizer_that_fits(report, 0);
  train.warmup_steps = *train.steps / 20;
  if (examples >= 20) {
    settings.validation.share =
        std::min(0.1, std::ceil(1e4 * most_held_out / static_cast<double>(examples)) / 1e4);
  }
  settings.checkpoint.every = rounded_to_50(*train.steps / 10);
  settings.preview.every = settings.checkpoint.every;
  if (is_full) {
    settings.checkpoint.every = rounded_to_50(*train.steps / 4);
    settings.checkpoint.keep = 2;
  }
  settings.preview.prompts = samples_of(report.texts, &CheckedText::prompt, trains_on_cpu(report) ? 2 : 3);
}

}  // namespace

Settings with_presets(Settings settings, Goal goal, CheckReport report) {
  if (report.model.medium == Medium::text) {
    choose_for_text(settings, report);
    return settings;
  }
  choose_regularization_images(settings, report);
  std::erase_if(report.images, std::mem_fn(&CheckedImage::prior));

  const GoalPreset& preset =
      has_references(settings) ? edit_preset : goal_presets.at(static_cast<std::size_t>(goal));
  if (settings.task == TaskKind::lora) {
    settings.adapter.rank = preset.rank;
    settings.adapter.scale = preset.scale;
  } else if (settings.task == TaskKind::embedding) {
    settings.embedding.vectors = preset.vectors;
    // Zero is no neutral place for a word.
    settings.train.weight_decay = 0;
  }
  settings.train.resolution = report.model.resolution;
  settings.train.epochs.reset();
  if (is_toy(report)) {
    choose_for_toy_model(settings, report);
  } else {
    choose_training(settings, preset, report);
    choose_intervals(settings, report);
    choose_previews(settings, preset, report);
  }
  return settings;
}

}  // namespace halftune
