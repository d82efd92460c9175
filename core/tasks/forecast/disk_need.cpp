#include <algorithm>

#include "tasks/forecast/forecast.h"
#include "train/memory_forecast.h"

namespace halftune {
namespace {

constexpr std::int64_t header_bytes_per_tensor = 200;

std::int64_t output_bytes(const Job& job, const Adapter& adapter) {
  const Settings& settings = job.settings;
  const auto times = [&](std::int64_t every) { return every > 0 ? (job.steps() + every - 1) / every : 1; };
  std::int64_t saves = times(settings.checkpoint.every);
  const std::int64_t validation_every = settings.validation.every.value_or(settings.checkpoint.every);
  // Each validation may find a best step.
  if (settings.validation.share > 0 && validation_every != settings.checkpoint.every)
    saves += times(validation_every);
  constexpr std::int64_t interim = 2;
  const std::int64_t checkpoints = std::min(saves, settings.checkpoint.keep.value_or(saves) + 1) + interim;

  const TrainingBytes held =
      training_bytes(adapter.tensors(), settings.train.optimizer, settings.train.ema_decay > 0);

  // Twice a trainable's own entry is room for what the run's record says of it.
  const std::int64_t headers = (held.tensors + std::ssize(adapter.tensors())) * header_bytes_per_tensor;

  const PreviewSettings& preview = settings.preview;
  const std::int64_t previews =
      preview.every == 0
          ? 0
          : (times(preview.every) + 1) * std::max<std::int64_t>(std::ssize(preview.prompts), 1);
  return (saves + 1) * job.export_bytes(adapter) +
         checkpoints *
             (held.values + held.optimizer + held.average + job.reference_bytes(adapter) + headers) +
         previews * job.preview_bytes();
}

}  // namespace

std::int64_t file_bytes(const NamedTensors& tensors, Precision precision) {
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors)
    bytes += tensor.numel() * element_bytes(precision) + header_bytes_per_tensor;
  return bytes;
}

DiskNeed disk_need(const Job& job, const RunPlan& plan, const Adapter& adapter) {
  return {output_bytes(job, adapter), free_bytes(job.settings.output.dir),
          job.cache_bytes(plan, adapter.tensors()), free_bytes(cache_folder())};
}

std::optional<std::string> disk_warning(const DiskNeed& need, const fs::path& output_folder) {
  if (need.output <= need.output_free) return std::nullopt;
  return concat(output_folder.string(), ": the run may write ", readable_bytes(need.output), ", and ",
                readable_bytes(need.output_free),
                " are free. Set checkpoint.keep, raise checkpoint.every, or free some space.");
}

}  // namespace halftune
