#include "tasks/diffusion/lora_job.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text_encoding.h"
#include "formats/lora_file.h"
#include "nn/device.h"
#include "project/consistency.h"
#include "tasks/diffusion/disk_need.h"
#include "tasks/diffusion/lora_setup.h"

namespace halftune {
namespace {

// Judged against the device's total, not what is free now, so that one project always gets one plan.
bool fits_without_recompute(const LoraJob& job, const RunPlan& plan) {
  constexpr std::int64_t runtime_bytes = std::int64_t{2} << 30;  // libraries, adapter, optimizer, workspaces
  const auto element_bytes = [&](const std::string& path) {
    return static_cast<std::int64_t>(c10::elementSize(dtype_of(plan.precision.storage_of(path))));
  };
  const std::vector<DatasetSettings>& datasets = job.settings.datasets;
  const bool keeps_encoders =
      job.settings.adapter.text_encoder || std::ranges::any_of(datasets, [](const DatasetSettings& dataset) {
        return dataset.shuffle_tags || dataset.tag_dropout > 0 || dataset.random_crop;
      });
  std::int64_t bytes = runtime_bytes;
  for (const auto& [path, tensor] : job.inventory.tensors) {
    if (is_within(path, "unet") || keeps_encoders) bytes += tensor.numel() * element_bytes(path);
  }
  std::int64_t side = 0;
  for (const DatasetSettings& dataset : datasets)
    side = std::max(side, dataset.resolution.value_or(job.examples.resolution()));
  const std::int64_t latent_side = side / job.model.vae.config.pixels_per_latent();
  bytes += saved_activation_count(job.model.unet.config, latent_side * latent_side) * element_bytes("unet") *
           job.settings.train.batch_size;
  return bytes <= memory_use(plan.device).total / 10 * 8;
}

Settings consistent(Settings settings) {
  require_consistent(settings);
  return settings;
}

}  // namespace

LoraJob::LoraJob(Settings project_settings, const std::stop_token& stop)
    : settings(consistent(std::move(project_settings))),
      model(open_model(settings.model)),
      guard(model),
      inventory(take_inventory(model)),
      examples(settings, model, stop) {}

std::int64_t LoraJob::steps() const {
  if (settings.train.epochs) return *settings.train.epochs * examples.batches().steps_per_epoch();
  return settings.train.steps.value_or(TrainSettings::default_steps);
}

std::vector<std::string> LoraJob::warnings() const {
  std::vector<std::string> all = model_warnings(model, inventory);
  std::ranges::copy(settings_warnings(settings), std::back_inserter(all));
  all.insert(all.end(), examples.warnings().begin(), examples.warnings().end());
  if (const auto warning = device_warning(settings.train.device)) all.push_back(*warning);
  if (const fs::path& lora = settings.adapter.init_from;
      fs::is_regular_file(lora) && bundles_embeddings(lora)) {
    all.push_back(concat(lora.string(), ": its bundled embeddings are neither used nor exported."));
  }
  if (settings.train.warmup_steps >= steps()) {
    all.emplace_back(
        "train.warmup_steps is not below the number of steps, so the learning rate never peaks.");
  }
  return all;
}

RunPlan LoraJob::plan() const {
  RunPlan plan{.device = choose_device(settings.train.device),
               .threads = thread_count(settings.train.threads),
               .precision = plan_precision(model, inventory, settings.precision)};
  plan.recompute = settings.train.recompute == Switch::automatic ? !fits_without_recompute(*this, plan)
                                                                 : settings.train.recompute == Switch::on;
  return plan;
}

std::string LoraJob::model_fingerprint() const {
  // Fine-tuning and merging change whole tensors, so the start of each is enough.
  constexpr std::size_t sampled_bytes = 4096;
  Hasher hasher;
  hasher.add(name_of(model.prediction)).add(concat(model.zero_terminal_snr));
  hasher.add(fingerprint(model.unet.tensors, sampled_bytes));
  for (const auto& encoder : model.text_encoders) hasher.add(fingerprint(encoder.tensors, sampled_bytes));
  return hasher.hex();
}

std::vector<DataEntry> LoraJob::data_entries() const {
  constexpr std::size_t digits = 12;
  std::vector<DataEntry> entries;
  for (const auto* pictures : {&examples.pictures(), &examples.held_out()}) {
    for (const CaptionedPicture& picture : *pictures) {
      entries.push_back(
          {decode_text(picture.path.lexically_relative(settings.datasets[picture.dataset].path).string()),
           Hasher().add(picture.content_hash).add(picture.mask_hash).hex().substr(0, digits),
           Hasher().add(picture.caption).hex().substr(0, digits)});
    }
  }
  return entries;
}

ModelSummary summary_of(const DiffusionModel& model) {
  return {model.family, model.prediction, model.prediction_evidence, model.zero_terminal_snr,
          model.resolution};
}

CheckReport check_job(const LoraJob& job) {
  const RunPlan plan = job.plan();
  const Adapter adapter = make_adapter(job.settings, job.model, job.inventory, at::kMeta);
  CheckReport report{.model = summary_of(job.model),
                     .device = plan.device.str(),
                     .device_bytes = memory_use(plan.device).total,
                     .recompute = plan.recompute,
                     .steps = job.steps(),
                     .steps_per_epoch = job.examples.batches().steps_per_epoch(),
                     .adapter_modules = std::ssize(adapter.modules()),
                     .warnings = job.warnings()};
  for (const auto& [name, tensor] : adapter.tensors()) report.adapter_parameters += tensor.numel();
  report.disk = disk_need(job, plan, adapter);
  if (const auto warning = disk_warning(report.disk, job.settings.output.dir))
    report.warnings.push_back(*warning);
  for (const bool held_out : {false, true}) {
    for (const CaptionedPicture& picture : held_out ? job.examples.held_out() : job.examples.pictures()) {
      report.images.push_back({picture.path, picture.caption, picture.bucket.width, picture.bucket.height,
                               std::ssize(picture.tokens), picture.repeats, held_out});
    }
  }
  for (const auto& [module, rule] : plan.precision.rules) {
    report.precision.push_back({module, rule.storage,
                                precision_of(product_dtype(dtype_of(rule.storage), plan.device)),
                                rule.reason});
  }
  return report;
}

}  // namespace halftune
