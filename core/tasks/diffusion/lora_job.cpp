#include "tasks/diffusion/lora_job.h"

#include <algorithm>
#include <set>

#include "base/hash.h"
#include "data/file_names.h"
#include "formats/lora_file.h"
#include "tasks/diffusion/lora_metadata.h"
#include "tasks/diffusion/lora_setup.h"
#include "tasks/diffusion/lora_task.h"

namespace halftune {
namespace {

std::vector<const TensorTable*> tables_of(const DiffusionModel& model) {
  std::vector<const TensorTable*> tables = {&model.unet.tensors, &model.vae.tensors};
  for (const auto& encoder : model.text_encoders) tables.push_back(&encoder.tensors);
  return tables;
}

std::string model_fingerprint(const DiffusionModel& model) {
  Hasher hasher;
  hasher.add(name_of(model.prediction)).add(concat(model.zero_terminal_snr));
  hasher.add(fingerprint(model.unet.tensors, fingerprinted_bytes));
  for (const auto& encoder : model.text_encoders)
    hasher.add(fingerprint(encoder.tensors, fingerprinted_bytes));
  return hasher.hex();
}

}  // namespace

LoraJob::LoraJob(Settings project_settings, const std::stop_token& stop)
    : Job(std::move(project_settings), Medium::pictures),
      model(open_model(settings.model)),
      guard(tables_of(model)),
      inventory(take_inventory(model)),
      examples(settings, model, stop) {}

Fingerprints LoraJob::fingerprints() const {
  Fingerprints prints{.model = model_fingerprint(model),
                      .data = fingerprint(examples.pictures()),
                      .vae = fingerprint(model.vae.tensors, fingerprinted_bytes)};
  std::multiset<std::string> held_out;
  for (const CaptionedPicture& picture : examples.held_out()) {
    held_out.insert(concat(picture.content_hash, picture.mask_hash,
                           settings.datasets[picture.dataset].alpha_mask, " ", picture.bucket.width, " ",
                           picture.bucket.height, " ", picture.caption));
  }
  prints.validation = Hasher().add(prints.vae).add(join(held_out, "\n")).hex();
  for (const auto* pictures : {&examples.pictures(), &examples.held_out()}) {
    for (const CaptionedPicture& picture : *pictures) {
      prints.data_entries.push_back(
          {name_inside(settings.datasets[picture.dataset].path, picture.path),
           Hasher().add(picture.content_hash).add(picture.mask_hash).hex().substr(0, DataEntry::digits),
           Hasher().add(picture.caption).hex().substr(0, DataEntry::digits)});
    }
  }
  return prints;
}

Adapter LoraJob::first_adapter(at::Device device) const {
  return make_adapter(settings, model, inventory, device);
}

ExportRecipe LoraJob::recipe(const RunPlan& plan, const Adapter& adapter) const {
  return export_recipe(*this, plan, adapter);
}

std::unique_ptr<Task> LoraJob::task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const {
  return std::make_unique<LoraTask>(*this, plan, std::move(adapter), std::move(recipe));
}

std::int64_t LoraJob::preview_bytes() const {
  const std::int64_t side = examples.resolution();
  return settings.preview.width.value_or(side) * settings.preview.height.value_or(side) * 3;
}

std::int64_t LoraJob::cache_bytes(const RunPlan& plan) const {
  constexpr std::int64_t smallest_file = 4096;
  const std::int64_t factor = model.vae.config.pixels_per_latent();
  const std::int64_t piece_bytes = clip_positions * model.unet.config.context_width *
                                   element_bytes(plan.precision.storage_of(text_encoder_name(0)));
  std::int64_t bytes = 0;
  std::set<TokenIds> captions;
  for (const auto* pictures : {&examples.pictures(), &examples.held_out()}) {
    for (const CaptionedPicture& picture : *pictures) {
      const DatasetSettings& dataset = settings.datasets[picture.dataset];
      const std::int64_t maps = 2 * latent_channels + (dataset.alpha_mask || !picture.mask.empty() ? 1 : 0);
      const std::int64_t map_bytes = picture.bucket.width / factor * (picture.bucket.height / factor) * 4;
      bytes += (dataset.flip ? 2 : 1) * (maps * map_bytes + smallest_file);
      if (!settings.adapter.text_encoder && captions.insert(picture.tokens).second) {
        bytes += piece_count(picture.tokens) * piece_bytes + smallest_file;
      }
    }
  }
  return bytes;
}

std::vector<std::string> LoraJob::own_warnings() const {
  std::vector<std::string> all = model_warnings(model, inventory);
  all.insert(all.end(), examples.warnings().begin(), examples.warnings().end());
  if (const fs::path& lora = settings.adapter.init_from;
      fs::is_regular_file(lora) && bundles_embeddings(lora)) {
    all.push_back(concat(lora.string(), ": its bundled embeddings are neither used nor exported."));
  }
  return all;
}

std::int64_t LoraJob::bytes_without_recompute(const PrecisionPlan& precision) const {
  const bool keeps_encoders = settings.adapter.text_encoder ||
                              std::ranges::any_of(settings.datasets, [](const DatasetSettings& dataset) {
                                return dataset.shuffle_tags || dataset.tag_dropout > 0 || dataset.random_crop;
                              });
  std::int64_t bytes = 0;
  for (const auto& [path, tensor] : inventory.tensors) {
    if (is_within(path, "unet") || keeps_encoders)
      bytes += tensor.numel() * element_bytes(precision.storage_of(path));
  }
  std::int64_t side = 0;
  for (const DatasetSettings& dataset : settings.datasets)
    side = std::max(side, dataset.resolution.value_or(examples.resolution()));
  const std::int64_t latent_side = side / model.vae.config.pixels_per_latent();
  return bytes + saved_activation_count(model.unet.config, latent_side * latent_side) *
                     element_bytes(precision.storage_of("unet")) * settings.train.batch_size;
}

void LoraJob::describe(CheckReport& report) const {
  report.model = summary_of(model);
  for (const bool held_out : {false, true}) {
    for (const CaptionedPicture& picture : held_out ? examples.held_out() : examples.pictures()) {
      report.images.push_back({picture.path, picture.caption, picture.bucket.width, picture.bucket.height,
                               std::ssize(picture.tokens), picture.repeats, held_out});
    }
  }
}

ModelSummary summary_of(const DiffusionModel& model) {
  return {model.family, model.prediction, model.prediction_evidence, model.zero_terminal_snr,
          model.resolution};
}

}  // namespace halftune
