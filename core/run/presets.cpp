#include "run/presets.h"

#include <algorithm>
#include <cmath>

#include "base/strings.h"

namespace halftune {
namespace {

struct GoalPreset {
  std::int64_t rank = 0;
  double alpha = 0;
  TargetPreset targets = TargetPreset::standard;
  bool is_subject = false;  // a thing that the trigger comes to name
  // A look is one picture in one step.
  std::int64_t looks_per_picture = 0;
  std::int64_t fewest_looks = 0;
  std::int64_t most_looks = 0;
  std::array<std::string_view, 3> scenes;
};

// In the order of Goal. A style lies partly in textures, which the 3x3 convolutions draw.
constexpr std::array<GoalPreset, 3> goal_presets = {{
    {.rank = 16,
     .alpha = 16,
     .is_subject = true,
     .looks_per_picture = 100,
     .fewest_looks = 1000,
     .most_looks = 3000,
     .scenes = {"close-up portrait", "walking in a park", "sitting in a cafe at night"}},
    {.rank = 32,
     .alpha = 16,
     .targets = TargetPreset::all,
     .looks_per_picture = 50,
     .fewest_looks = 1500,
     .most_looks = 5000,
     .scenes = {"a village by a lake", "portrait of an old sailor", "a bowl of fruit on a table"}},
    {.rank = 8,
     .alpha = 8,
     .is_subject = true,
     .looks_per_picture = 80,
     .fewest_looks = 800,
     .most_looks = 2000,
     .scenes = {"on a wooden table", "on a beach", "in the snow"}},
}};

constexpr std::int64_t largest_toy_resolution = 128;
constexpr std::int64_t quick_preview_steps = 12;

bool trains_on_cpu(const CheckReport& report) { return report.device.starts_with("cpu"); }

// A card reports a little less than the size that it is sold as.
bool has_card_of(const CheckReport& report, std::int64_t gib) {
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

// Such a model draws mostly with its convolutions, learns nothing at the usual rate, and knows few words.
void choose_for_toy_model(Settings& settings, const CheckReport& report) {
  settings.adapter.targets = {TargetPreset::all};
  settings.train.steps = 300;
  settings.train.batch_size = std::clamp<std::int64_t>(std::ssize(report.images), 1, 4);
  settings.train.learning_rate = 4e-3;
  settings.train.warmup_steps = 10;
  settings.checkpoint.every = 100;
  settings.preview.every = 50;
  settings.preview.prompts = samples_of(report.images, &CheckedImage::caption, 4);
  settings.preview.steps = quick_preview_steps;
  settings.preview.guidance = 1.5;
}

void choose_training(Settings& settings, const GoalPreset& preset, const CheckReport& report,
                     bool has_trigger) {
  const bool sdxl = report.model.family == Family::sdxl;
  const std::int64_t pictures = std::ssize(report.images);
  settings.adapter.targets = {preset.targets};
  // SDXL's two encoders overfit quickly at the UNet's rate.
  settings.adapter.text_encoder = preset.is_subject && has_trigger && !sdxl && has_card_of(report, 8);

  TrainSettings& train = settings.train;
  const bool in_pairs = pictures >= 10 && has_card_of(report, sdxl ? 24 : 12);
  train.batch_size = in_pairs ? 2 : 1;
  train.learning_rate = in_pairs ? 1.5e-4 : 1e-4;
  // However large the dataset, each picture is seen a few times.
  const std::int64_t looks = std::clamp(preset.looks_per_picture * pictures, preset.fewest_looks,
                                        std::max(preset.most_looks, 3 * pictures));
  train.steps = rounded_to_50(looks / train.batch_size);
  train.warmup_steps = *train.steps / 20;
  // Min-SNR would give the last timestep of such a schedule no weight at all.
  train.min_snr_gamma = report.model.zero_terminal_snr ? 0 : 5;
  if (sdxl && !trains_on_cpu(report) && !has_card_of(report, 8)) {
    train.resolution = std::min<std::int64_t>(report.model.resolution, 768);
  }
  settings.checkpoint.every = rounded_to_50(*train.steps / 10);
}

void choose_previews(Settings& settings, const GoalPreset& preset, const CheckReport& report,
                     const std::string& trigger) {
  PreviewSettings& preview = settings.preview;
  const bool on_cpu = trains_on_cpu(report);
  const std::size_t count = on_cpu ? 1 : preset.scenes.size();
  preview.every = settings.checkpoint.every * (on_cpu ? 2 : 1);
  if (on_cpu) preview.steps = quick_preview_steps;
  // With no trigger, only its captions call up a subject. A style shows in any scene.
  if (trigger.empty() && preset.is_subject) {
    preview.prompts = samples_of(report.images, &CheckedImage::caption, count);
    return;
  }
  preview.prompts.clear();
  for (const std::string_view scene : std::span(preset.scenes).first(count)) {
    preview.prompts.push_back(concat(trigger, trigger.empty() ? "" : ", ", scene));
  }
}

void choose_for_text(Settings& settings, const CheckReport& report) {
  constexpr std::int64_t passes = 3;
  constexpr std::int64_t fewest_steps = 100;
  constexpr std::int64_t most_held_out = 200;
  const std::int64_t examples = std::ssize(report.texts);
  std::int64_t tokens = 0;
  for (const CheckedText& text : report.texts) tokens += text.tokens;

  settings.adapter.alpha = 2 * settings.adapter.rank;
  TrainSettings& train = settings.train;
  train.sequence_length = report.sequence_length;
  // A step of up to eight examples, in batches that are on average no longer than one sequence.
  const std::int64_t step_size = std::clamp<std::int64_t>(examples / 16, 1, 8);
  train.batch_size = std::clamp<std::int64_t>(report.sequence_length * examples / tokens, 1, step_size);
  train.accumulation = step_size / train.batch_size;
  train.steps =
      std::max(fewest_steps, rounded_to_50(passes * examples / (train.batch_size * train.accumulation)));
  train.learning_rate = 2e-4;
  train.warmup_steps = *train.steps / 20;
  if (examples >= 20) {
    settings.validation.share =
        std::min(0.1, std::ceil(1e4 * most_held_out / static_cast<double>(examples)) / 1e4);
  }
  settings.checkpoint.every = rounded_to_50(*train.steps / 10);
  settings.preview.every = settings.checkpoint.every;
  settings.preview.prompts = samples_of(report.texts, &CheckedText::prompt, trains_on_cpu(report) ? 2 : 3);
}

}  // namespace

Settings with_presets(Settings settings, Goal goal, const CheckReport& report) {
  if (medium_of(report.model.family) == Medium::text) {
    choose_for_text(settings, report);
    return settings;
  }
  const GoalPreset& preset = goal_presets.at(static_cast<std::size_t>(goal));
  settings.adapter.rank = preset.rank;
  settings.adapter.alpha = preset.alpha;
  settings.train.resolution = report.model.resolution;
  settings.train.epochs.reset();
  if (report.model.resolution <= largest_toy_resolution) {
    choose_for_toy_model(settings, report);
  } else {
    const std::string trigger = settings.datasets.empty() ? "" : settings.datasets.front().trigger;
    choose_training(settings, preset, report, !trigger.empty());
    choose_previews(settings, preset, report, trigger);
  }
  return settings;
}

}  // namespace halftune
