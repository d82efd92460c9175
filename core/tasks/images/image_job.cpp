#include "tasks/images/image_job.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/hash.h"
#include "data/file_names.h"
#include "device/device.h"
#include "project/snapshot.h"
#include "run/new_project.h"
#include "tasks/images/image_task.h"
#include "tasks/images/lora_files.h"
#include "tasks/images/preview_sources.h"
#include "tasks/images/render.h"
#include "train/checkpoint.h"

namespace halftune {
namespace {

// The record in the run's newest checkpoint. Empty if it has none.
nlohmann::json begun_run(const Settings& settings) {
  const OutputFolder output = output_folder(settings, Medium::images);
  const std::vector<std::int64_t> steps = output.checkpoint_steps();
  for (const std::int64_t step : steps | std::views::reverse) {
    nlohmann::json run = peek_at_run(output.checkpoint(step));
    if (run.contains("model") && run["model"].is_string()) return run;
  }
  return nlohmann::json::object();
}

const Settings& add_word_to_triggers(Settings& settings, const CaptionTokenizer& tokenizer) {
  for (DatasetSettings& dataset : settings.datasets) {
    if (tokenizer.word().vectors > 0 && !tokenizer.mentions_word(dataset.trigger))
      dataset.trigger = std::string(trim(concat(tokenizer.word().token, " ", dataset.trigger)));
  }
  return settings;
}

}  // namespace

std::unique_ptr<StoredImageModel> ImageJob::open_model() {
  const nlohmann::json run = begun_run(settings);
  auto opened = open_image_model(settings.model, run.value("model", ""));
  const bool began_in_fp16 = opened->family().prefers_bf16 && run.contains("settings") &&
                             from_snapshot(run["settings"]).precision.floating() == Precision::fp16;
  follow_model(opened->summary, began_in_fp16);
  return opened;
}

ImageJob::ImageJob(Settings project_settings, const std::stop_token& stop, NewWord word)
    : Job(std::move(project_settings), Medium::images),
      opened_(open_model()),
      guard(tables_of(model)),
      training_adapter(load_training_adapter(settings.model, model)),
      tokenizer(model, std::move(word)),
      examples(add_word_to_triggers(settings, tokenizer), model, tokenizer, stop),
      previewed_edits(preview_edits(settings, model, examples, preview_prompts())) {
  if (settings.adapter.text_encoder && model.family().trains_only_denoiser()) {
    throw InputError("adapter.text_encoder: only the ", model.family().network, " of ", model.summary.title,
                     " trains. Set it to false.");
  }
}

Fingerprints ImageJob::fingerprints() const {
  Fingerprints prints{
      .model = model_fingerprint(model.summary, model.components),
      .data = fingerprint(examples.images()),
      .vae = fingerprint(*components_of(model, ComponentKind::vae).front().tensors, fingerprinted_bytes),
      .scaled = std::ranges::any_of(tables_of(model), [](const auto* table) { return has_scales(*table); })};
  prints.training_adapter = training_adapter.fingerprint();
  if (!examples.priors().empty())
    prints.data = Hasher().add(prints.data).add(fingerprint(examples.priors())).hex();
  std::multiset<std::string> held_out;
  if (takes_controls())
    held_out.insert(concat(settings.controlnet.canny_low, " ", settings.controlnet.canny_high));
  for (const ExampleImage& image : examples.held_out()) {
    held_out.insert(concat(image.pixel_hashes(), settings.datasets[image.dataset].alpha_mask, " ",
                           image.bucket.width, " ", image.bucket.height, " ", image.caption));
  }
  prints.validation = Hasher().add(prints.vae).add(join(held_out, "\n")).hex();
  for (const auto* images : examples.all()) {
    for (const ExampleImage& image : *images) {
      prints.data_entries.push_back({name_inside(settings.datasets[image.dataset].path, image.path),
                                     Hasher()
                                         .add(image.content_hash)
                                         .add(image.mask_hash + image.control_hash + image.edit.key())
                                         .hex()
                                         .substr(0, DataEntry::digits),
                                     Hasher().add(image.caption).hex().substr(0, DataEntry::digits)});
    }
  }
  return prints;
}

void ImageJob::make_missing_data(Channel& channel) const {
  use_threads(settings.train.threads);
  draw_regularization_images(
      settings, examples.unfilled_class_sets(),
      {model, precision_plan(settings.precision), choose_device(settings.train.device)}, channel);
}

std::vector<std::string> ImageJob::preview_prompts() const {
  const auto& prompts = settings.preview.prompts;
  return prompts.empty() ? std::vector{examples.images().front().caption} : prompts;
}

std::unique_ptr<Task> ImageJob::task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const {
  return std::make_unique<ImageTask>(*this, plan, std::move(adapter), std::move(recipe));
}

// A preview that starts from a control or a reference is meant to resemble that, and not the training images.
Scoring ImageJob::scoring() const {
  const Switch score = settings.preview.score;
  if (score == Switch::off || takes_controls() || !previewed_edits.empty()) return Scoring::never;
  return score == Switch::on || likeness_model_folder() ? Scoring::always : Scoring::once_downloaded;
}

std::int64_t ImageJob::preview_bytes() const {
  const std::int64_t side = examples.resolution();
  return settings.preview.width.value_or(side) * settings.preview.height.value_or(side) *
         (takes_controls() || !previewed_edits.empty() ? 6 : 3);
}

std::vector<std::string> ImageJob::own_warnings() const {
  std::vector<std::string> all = model.warnings;
  all.insert(all.end(), examples.warnings().begin(), examples.warnings().end());
  std::ranges::copy(method_warnings(), std::back_inserter(all));
  if (family->distilled_sampling && settings.model.variant && model.summary.variant == Variant::base &&
      variant_hint(model.path) == Variant::distilled) {
    all.push_back(concat(model.path.string(),
                         ": its name suggests a distilled model, but model.variant is \"base\". ",
                         "Correct that, unless the name is wrong."));
  }
  if (settings.preview.score == Switch::on && !previewed_edits.empty())
    all.emplace_back("preview.score is on, but the previews of an edit are not scored. Remove it.");
  const char* key = "preview.references";
  std::ranges::copy(spare_preview_warnings(key, preview_files(settings.preview.references, key).size(),
                                           previewed_edits.size()),
                    std::back_inserter(all));
  return all;
}

void ImageJob::describe(CheckReport& report) const {
  report.model = model.summary;
  for (const auto* images : examples.all()) {
    for (const ExampleImage& image : *images) {
      report.images.push_back({image.path, image.caption, image.bucket.width, image.bucket.height,
                               std::ssize(image.tokens), image.repeats, images == &examples.held_out(),
                               images == &examples.priors()});
      CheckedImage& checked = report.images.back();
      (image.reference_size ? checked.reference : checked.control) = image.control;
      checked.rotated = image.edit.cutout.quarter_turns != 0;
      checked.cropped = image.edit.cutout.area.has_value();
      checked.masked = image.has_mask();
    }
  }
}

}  // namespace halftune
