#include "tasks/diffusion/diffusion_job.h"

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "data/file_names.h"
#include "nn/device.h"
#include "tasks/diffusion/class_pictures.h"
#include "tasks/diffusion/diffusion_task.h"
#include "train/checkpoint.h"

namespace halftune {
namespace {

// Empty unless the run has checkpoints.
std::string begun_model_fingerprint(const Settings& settings) {
  const OutputFolder output = output_folder(settings, Medium::pictures);
  for (const std::int64_t step : output.checkpoint_steps()) {
    const nlohmann::json run = peek_at_run(output.checkpoint(step));
    if (run.contains("model") && run["model"].is_string()) return run["model"];
  }
  return "";
}

}  // namespace

DiffusionJob::DiffusionJob(Settings project_settings, const std::stop_token& stop, NewWord word)
    : Job(std::move(project_settings), Medium::pictures),
      model(open_model(settings.model, begun_model_fingerprint(settings))),
      guard(tables_of(model)),
      inventory(take_inventory(model)),
      tokenizer(std::move(word)),
      examples(settings, model, tokenizer, stop) {}

Fingerprints DiffusionJob::fingerprints() const {
  Fingerprints prints{.model = model_fingerprint(model),
                      .data = fingerprint(examples.pictures()),
                      .vae = fingerprint(model.vae.tensors, fingerprinted_bytes)};
  if (!examples.priors().empty())
    prints.data = Hasher().add(prints.data).add(fingerprint(examples.priors())).hex();
  std::multiset<std::string> held_out;
  if (takes_controls())
    held_out.insert(concat(settings.controlnet.canny_low, " ", settings.controlnet.canny_high));
  for (const CaptionedPicture& picture : examples.held_out()) {
    held_out.insert(concat(picture.content_hash, picture.mask_hash, picture.control_hash,
                           settings.datasets[picture.dataset].alpha_mask, " ", picture.bucket.width, " ",
                           picture.bucket.height, " ", picture.caption));
  }
  prints.validation = Hasher().add(prints.vae).add(join(held_out, "\n")).hex();
  for (const auto* pictures : examples.all()) {
    for (const CaptionedPicture& picture : *pictures) {
      prints.data_entries.push_back({name_inside(settings.datasets[picture.dataset].path, picture.path),
                                     Hasher()
                                         .add(picture.content_hash)
                                         .add(picture.mask_hash + picture.control_hash)
                                         .hex()
                                         .substr(0, DataEntry::digits),
                                     Hasher().add(picture.caption).hex().substr(0, DataEntry::digits)});
    }
  }
  return prints;
}

void DiffusionJob::make_missing_data(Channel& channel) const {
  use_threads(settings.train.threads);
  draw_class_pictures(settings, examples.unfilled_class_sets(),
                      {model, precision_plan(settings.precision), choose_device(settings.train.device)},
                      channel);
}

std::vector<std::string> DiffusionJob::preview_prompts() const {
  const auto& prompts = settings.preview.prompts;
  return prompts.empty() ? std::vector{examples.pictures().front().caption} : prompts;
}

std::unique_ptr<Task> DiffusionJob::task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const {
  return std::make_unique<DiffusionTask>(*this, plan, std::move(adapter), std::move(recipe));
}

std::int64_t DiffusionJob::preview_bytes() const {
  const std::int64_t side = examples.resolution();
  return settings.preview.width.value_or(side) * settings.preview.height.value_or(side) *
         (takes_controls() ? 6 : 3);
}

std::int64_t DiffusionJob::cache_bytes(const RunPlan& plan, const NamedTensors& trainables) const {
  const bool caches_text = !trains_text_encoder(trainables);
  constexpr std::int64_t smallest_file = 4096;
  const std::int64_t factor = model.vae.config.pixels_per_latent();
  const std::int64_t piece_bytes = clip_positions * model.unet.config.context_width *
                                   element_bytes(plan.precision.storage_of(text_encoder_name(0)));
  std::int64_t bytes = 0;
  std::set<TokenIds> captions;
  for (const auto* pictures : examples.all()) {
    for (const CaptionedPicture& picture : *pictures) {
      const DatasetSettings& dataset = settings.datasets[picture.dataset];
      const std::int64_t maps = 2 * latent_channels + (dataset.alpha_mask || !picture.mask.empty() ? 1 : 0);
      const std::int64_t map_bytes = picture.bucket.width / factor * (picture.bucket.height / factor) * 4;
      bytes += (dataset.flip ? 2 : 1) * (maps * map_bytes + smallest_file);
      if (caches_text && captions.insert(picture.tokens).second) {
        bytes += piece_count(picture.tokens) * piece_bytes + smallest_file;
      }
    }
  }
  return bytes;
}

std::vector<std::string> DiffusionJob::own_warnings() const {
  std::vector<std::string> all = model_warnings(model, inventory);
  all.insert(all.end(), examples.warnings().begin(), examples.warnings().end());
  std::ranges::copy(method_warnings(), std::back_inserter(all));
  return all;
}

void DiffusionJob::describe(CheckReport& report) const {
  report.model = summary_of(model);
  for (const auto* pictures : examples.all()) {
    for (const CaptionedPicture& picture : *pictures) {
      report.images.push_back({picture.path, picture.caption, picture.bucket.width, picture.bucket.height,
                               std::ssize(picture.tokens), picture.repeats, pictures == &examples.held_out(),
                               pictures == &examples.priors(), picture.control});
    }
  }
}

bool trains_text_encoder(const NamedTensors& trainables) {
  return std::ranges::any_of(trainables,
                             [](const auto& entry) { return entry.first.starts_with("text_encoder"); });
}

ModelSummary summary_of(const DiffusionModel& model) {
  return {model.family, model.prediction, model.prediction_evidence, model.zero_terminal_snr,
          model.resolution};
}

}  // namespace halftune
