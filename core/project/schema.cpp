#include "project/schema.h"

#include <algorithm>

#include "base/strings.h"
#include "project/fields.h"

namespace halftune {
namespace {

constexpr double most_steps = 1e9;
constexpr Range picture_side{.low = 16, .high = 4096, .multiple_of = 8};
constexpr Range seeds{0, 1e18};  // leaves room to add a prompt's number

bool is_device(std::string_view text) {
  constexpr std::string_view numbered = "cuda:";
  if (!text.starts_with(numbered)) return text == "auto" || text == "cpu" || text == "cuda";
  text.remove_prefix(numbered.size());
  return !text.empty() && text.size() <= 2 && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool is_pattern(std::string_view text) { return !trim(text).empty(); }

bool is_module_path(std::string_view text) {
  const TextList parts = split(text, '.');
  const std::string& root = parts.front();
  if (root != "vae" && root != "unet" && root != "text_encoder" && root != "text_encoder_2") return false;
  return std::ranges::all_of(parts, [](const std::string& part) {
    return !part.empty() && part.find_first_not_of(word_characters) == std::string::npos;
  });
}

// File systems allow 255 bytes, and the step and the extension need some of them.
bool is_file_name(std::string_view text) {
  return !trim(text).empty() && text != "." && text != ".." && text.size() <= 200 &&
         text.find_first_of("/\\") == std::string_view::npos && std::ranges::none_of(text, is_control);
}

// NOLINTNEXTLINE(readability-function-size): one table reads better than ten.
std::vector<Setting> make_schema() {
  const TextRule device_rule{"auto, cpu, cuda or cuda:N", is_device};
  const TextRule pattern_rule{R"(patterns such as ["to_q", "unet.*.attn2.*"])", is_pattern};
  const TextRule module_rule{"vae, unet, text_encoder, text_encoder_2 or a path inside one", is_module_path};
  const TextRule file_name_rule{"a plain file name of up to 200 bytes, without slashes", is_file_name};

  return {
      {.key = "format",
       .field = field(&Settings::format),
       .label = "File format",
       .help = "The version of this file's format.",
       .range = Range{1, project_format},
       .basic = true},
      {.key = "task",
       .field = field(&Settings::task),
       .label = "Task",
       .help = "What to train.",
       .basic = true},

      {.key = "model.path",
       .field = field(&Settings::model, &ModelSettings::path),
       .label = "Model",
       .help = "A single-file checkpoint or a diffusers folder.",
       .required = true,
       .basic = true,
       .may_change_on_resume = true},
      {.key = "model.vae",
       .field = field(&Settings::model, &ModelSettings::vae),
       .label = "VAE",
       .help = "Another VAE to use.",
       .when_unset = "the model's own",
       .may_change_on_resume = true},
      {.key = "model.prediction",
       .field = field(&Settings::model, &ModelSettings::prediction),
       .label = "Prediction",
       .help = "What the model predicts.",
       .when_unset = "detected"},
      {.key = "model.zero_terminal_snr",
       .field = field(&Settings::model, &ModelSettings::zero_terminal_snr),
       .label = "Zero terminal SNR",
       .help = "Whether the noise schedule ends in pure noise."},

      {.key = "dataset.path",
       .field = field(&DatasetSettings::path),
       .label = "Pictures",
       .help = "A folder of pictures, with their captions.",
       .required = true,
       .basic = true,
       .may_change_on_resume = true},
      {.key = "dataset.trigger",
       .field = field(&DatasetSettings::trigger),
       .label = "Trigger words",
       .help = "Added to each caption. Use them in a prompt to call the subject up.",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "dataset.exclude",
       .field = field(&DatasetSettings::exclude),
       .label = "Left out",
       .help = "Pictures not to train on, by their paths inside the folder.",
       .when_unset = "none",
       .may_change_on_resume = true},

      {.key = "adapter.rank",
       .field = field(&Settings::adapter, &AdapterSettings::rank),
       .label = "Rank",
       .help = "A higher rank learns more detail and makes a larger file.",
       .range = Range{1, 1024},
       .basic = true},
      {.key = "adapter.alpha",
       .field = field(&Settings::adapter, &AdapterSettings::alpha),
       .label = "Alpha",
       .help = "The adapter is scaled by alpha / rank.",
       .range = Range{.high = 10000, .low_excluded = true},
       .when_unset = "the rank",
       .basic = true},
      {.key = "adapter.targets",
       .field = field(&Settings::adapter, &AdapterSettings::targets),
       .label = "Targets",
       .help = "The layers to adapt.",
       .rule = pattern_rule,
       .basic = true},
      {.key = "adapter.text_encoder",
       .field = field(&Settings::adapter, &AdapterSettings::text_encoder),
       .label = "Train the text encoder",
       .help = "Adapt the text encoders too.",
       .basic = true},
      {.key = "adapter.init_from",
       .field = field(&Settings::adapter, &AdapterSettings::init_from),
       .label = "Start from",
       .help = "An adapter file to continue training.",
       .when_unset = "a new adapter",
       .may_change_on_resume = true},

      {.key = "train.steps",
       .field = field(&Settings::train, &TrainSettings::steps),
       .label = "Steps",
       .help = "How long to train. More steps learn more, and too many copy the pictures.",
       .range = Range{1, most_steps},
       .when_unset = concat(TrainSettings::default_steps, ", unless epochs is set"),
       .excludes = "train.epochs",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "train.epochs",
       .field = field(&Settings::train, &TrainSettings::epochs),
       .label = "Epochs",
       .help = "Passes over the pictures, instead of steps.",
       .range = Range{1, 1e6},
       .when_unset = "steps decides",
       .excludes = "train.steps",
       .may_change_on_resume = true},
      {.key = "train.batch_size",
       .field = field(&Settings::train, &TrainSettings::batch_size),
       .label = "Batch size",
       .help = "Pictures in one forward pass.",
       .range = Range{1, 1024},
       .basic = true},
      {.key = "train.accumulation",
       .field = field(&Settings::train, &TrainSettings::accumulation),
       .label = "Accumulation",
       .help = "Batches in one step.",
       .range = Range{1, 4096},
       .basic = true},
      {.key = "train.learning_rate",
       .field = field(&Settings::train, &TrainSettings::learning_rate),
       .label = "Learning rate",
       .help = "The size of the largest update. Too high ruins the picture.",
       .range = Range{.high = 1, .low_excluded = true},
       .basic = true,
       .may_change_on_resume = true},
      {.key = "train.schedule",
       .field = field(&Settings::train, &TrainSettings::schedule),
       .label = "Schedule",
       .help = "How the learning rate falls.",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "train.warmup_steps",
       .field = field(&Settings::train, &TrainSettings::warmup_steps),
       .label = "Warm-up steps",
       .help = "Updates over which the learning rate rises at first.",
       .range = Range{0, most_steps},
       .may_change_on_resume = true},
      {.key = "train.weight_decay",
       .field = field(&Settings::train, &TrainSettings::weight_decay),
       .label = "Weight decay",
       .help = "AdamW's pull of the weights towards zero.",
       .range = Range{0, 10},
       .may_change_on_resume = true},
      {.key = "train.clip_norm",
       .field = field(&Settings::train, &TrainSettings::clip_norm),
       .label = "Clip norm",
       .help = "The largest gradient norm. 0: no clipping.",
       .range = Range{0, 1e6},
       .may_change_on_resume = true},
      {.key = "train.min_snr_gamma",
       .field = field(&Settings::train, &TrainSettings::min_snr_gamma),
       .label = "Min-SNR gamma",
       .help = "Caps the loss weight at low noise; 5 is usual. 0: off.",
       .range = Range{0, 100}},
      {.key = "train.resolution",
       .field = field(&Settings::train, &TrainSettings::resolution),
       .label = "Resolution",
       .help = "The side of a square picture, in pixels.",
       .range = picture_side,
       .when_unset = "the model's own",
       .basic = true},
      {.key = "train.buckets",
       .field = field(&Settings::train, &TrainSettings::buckets),
       .label = "Aspect buckets",
       .help = "Group pictures by shape instead of cropping them square."},
      {.key = "train.seed",
       .field = field(&Settings::train, &TrainSettings::seed),
       .label = "Seed",
       .help = "All randomness in training derives from it.",
       .range = seeds,
       .basic = true},
      {.key = "train.device",
       .field = field(&Settings::train, &TrainSettings::device),
       .label = "Device",
       .help = "Where to train: auto, cpu, cuda or cuda:N.",
       .rule = device_rule,
       .basic = true,
       .may_change_on_resume = true},
      {.key = "train.recompute",
       .field = field(&Settings::train, &TrainSettings::recompute),
       .label = "Recompute",
       .help = "Gradient checkpointing: slower, in less memory.",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "train.threads",
       .field = field(&Settings::train, &TrainSettings::threads),
       .label = "Threads",
       .help = "CPU threads. 0: one for each core.",
       .range = Range{0, 1024},
       .may_change_on_resume = true},

      {.key = "precision.base",
       .field = field(&Settings::precision, &PrecisionSettings::base),
       .label = "Base precision",
       .help = "Of the frozen model. Adapters train in fp32.",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "precision.overrides",
       .field = field(&Settings::precision, &PrecisionSettings::overrides),
       .label = "Overrides",
       .help = "Precision by module, such as { \"unet.mid_block\" = \"fp32\" }.",
       .rule = module_rule,
       .when_unset = "none",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "precision.initial_scale",
       .field = field(&Settings::precision, &PrecisionSettings::initial_scale),
       .label = "Initial loss scale",
       .help = "The first loss scale, when anything trains through fp16. A change resets the scale.",
       .range = Range{1, 1e38},
       .may_change_on_resume = true},
      {.key = "precision.growth_interval",
       .field = field(&Settings::precision, &PrecisionSettings::growth_interval),
       .label = "Scale growth interval",
       .help = "Steps without overflow before the loss scale grows.",
       .range = Range{1, most_steps},
       .may_change_on_resume = true},

      {.key = "cache.limit_gib",
       .field = field(&Settings::cache, &CacheSettings::limit_gib),
       .label = "Cache limit",
       .help = "Above this many GiB, other runs' cached inputs are deleted.",
       .range = Range{0, 1e6},
       .may_change_on_resume = true},

      {.key = "checkpoint.every",
       .field = field(&Settings::checkpoint, &CheckpointSettings::every),
       .label = "Checkpoint interval",
       .help = "Steps between checkpoints. 0: only on stopping and at the end.",
       .range = Range{0, most_steps},
       .basic = true,
       .may_change_on_resume = true},

      {.key = "preview.every",
       .field = field(&Settings::preview, &PreviewSettings::every),
       .label = "Preview interval",
       .help = "Steps between previews. 0: none.",
       .range = Range{0, most_steps},
       .basic = true,
       .may_change_on_resume = true},
      {.key = "preview.prompts",
       .field = field(&Settings::preview, &PreviewSettings::prompts),
       .label = "Preview prompts",
       .help = "Drawn as training goes on, one preview for each.",
       .when_unset = "the first picture's caption",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "preview.negative_prompt",
       .field = field(&Settings::preview, &PreviewSettings::negative_prompt),
       .label = "Negative prompt",
       .help = "What previews should avoid.",
       .may_change_on_resume = true},
      {.key = "preview.sampler",
       .field = field(&Settings::preview, &PreviewSettings::sampler),
       .label = "Sampler",
       .help = "How to denoise.",
       .may_change_on_resume = true},
      {.key = "preview.steps",
       .field = field(&Settings::preview, &PreviewSettings::steps),
       .label = "Sampling steps",
       .help = "Denoising steps for one preview.",
       .range = Range{1, 1000},
       .may_change_on_resume = true},
      {.key = "preview.guidance",
       .field = field(&Settings::preview, &PreviewSettings::guidance),
       .label = "Guidance",
       .help = "How closely previews follow the prompt.",
       .range = Range{0, 100},
       .may_change_on_resume = true},
      {.key = "preview.seed",
       .field = field(&Settings::preview, &PreviewSettings::seed),
       .label = "Preview seed",
       .help = "Prompt number i, from 0, uses seed + i.",
       .range = seeds,
       .may_change_on_resume = true},
      {.key = "preview.width",
       .field = field(&Settings::preview, &PreviewSettings::width),
       .label = "Preview width",
       .help = "In pixels.",
       .range = picture_side,
       .when_unset = "the training resolution",
       .may_change_on_resume = true},
      {.key = "preview.height",
       .field = field(&Settings::preview, &PreviewSettings::height),
       .label = "Preview height",
       .help = "In pixels.",
       .range = picture_side,
       .when_unset = "the training resolution",
       .may_change_on_resume = true},

      {.key = "output.dir",
       .field = field(&Settings::output, &OutputSettings::dir),
       .label = "Output folder",
       .help = "For checkpoints, previews and the adapter.",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "output.name",
       .field = field(&Settings::output, &OutputSettings::name),
       .label = "Adapter name",
       .help = "Names the run's exports, checkpoints and previews.",
       .rule = file_name_rule,
       .basic = true},
      {.key = "output.dtype",
       .field = field(&Settings::output, &OutputSettings::dtype),
       .label = "Export precision",
       .help = "Of the exported file.",
       .basic = true,
       .may_change_on_resume = true},
      {.key = "output.format",
       .field = field(&Settings::output, &OutputSettings::format),
       .label = "Export format",
       .help = "How the exported file names its tensors.",
       .may_change_on_resume = true},
  };
}

}  // namespace

std::string Setting::table() const {
  return key.find('.') == std::string::npos ? "" : key.substr(0, key.find('.'));
}

std::string Setting::name() const { return split(key, '.').back(); }

std::string Setting::numbered_key(std::size_t dataset) const {
  return per_dataset() ? concat(table(), ".", dataset, ".", name()) : key;
}

SettingValue Setting::read(const Settings& settings, std::size_t dataset) const {
  return field.read(settings, dataset);
}

SettingValue Setting::default_value() const { return read(Settings{.datasets = {DatasetSettings{}}}); }

const std::vector<Setting>& schema() {
  static const std::vector<Setting> rows = make_schema();
  return rows;
}

const Setting* find_setting(std::string_view key) {
  const auto found = std::ranges::find(schema(), key, &Setting::key);
  return found == schema().end() ? nullptr : &*found;
}

void for_each_value(const Settings& settings,
                    const std::function<void(const Setting&, std::size_t dataset)>& visit) {
  for (const Setting& setting : schema()) {
    const std::size_t count = setting.per_dataset() ? settings.datasets.size() : 1;
    for (std::size_t dataset = 0; dataset < count; ++dataset) visit(setting, dataset);
  }
}

TextList setting_tables() {
  TextList tables;
  for (const Setting& setting : schema()) {
    if (tables.empty() || tables.back() != setting.table()) tables.push_back(setting.table());
  }
  return tables;
}

std::string table_heading(const std::string& table) {
  return table == dataset_table ? "[[" + table + "]]" : "[" + table + "]";
}

}  // namespace halftune
