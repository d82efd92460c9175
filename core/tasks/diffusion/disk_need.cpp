#include "tasks/diffusion/disk_need.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <set>

#include "train/optimizer.h"

namespace halftune {
namespace {

constexpr std::int64_t header_bytes_per_tensor = 200;
constexpr std::int64_t smallest_file = 4096;

std::int64_t free_bytes(const fs::path& folder) {
  std::error_code unknown;
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing, unknown) && existing.has_relative_path()) existing = existing.parent_path();
  return static_cast<std::int64_t>(
      std::min<std::uintmax_t>(fs::space(existing, unknown).available, INT64_MAX));
}

std::int64_t file_bytes(const NamedTensors& tensors,
                        std::optional<std::int64_t> element_bytes = std::nullopt) {
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += tensor.numel() * element_bytes.value_or(tensor.element_size()) + header_bytes_per_tensor;
  }
  return bytes;
}

std::int64_t bytes_of_one(Precision precision) {
  return static_cast<std::int64_t>(c10::elementSize(dtype_of(precision)));
}

std::int64_t output_bytes(const LoraJob& job, const Adapter& adapter) {
  const Settings& settings = job.settings;
  const auto times = [&](std::int64_t every) { return every > 0 ? (job.steps() + every - 1) / every : 1; };
  std::int64_t saves = times(settings.checkpoint.every);
  const std::int64_t validation_every = settings.validation.every.value_or(settings.checkpoint.every);
  // Each validation may find a best step.
  if (settings.validation.share > 0 && validation_every != settings.checkpoint.every)
    saves += times(validation_every);
  constexpr std::int64_t interim = 2;
  const std::int64_t checkpoints = std::min(saves, settings.checkpoint.keep.value_or(saves) + 1) + interim;

  NamedTensors shapes;
  for (const auto& [name, tensor] : adapter.tensors())
    shapes[name] = at::empty(tensor.sizes(), at::kMeta).set_requires_grad(true);
  const auto optimizer = make_optimizer(Trainables(shapes), {.kind = settings.train.optimizer});

  const PreviewSettings& preview = settings.preview;
  const std::int64_t side = job.examples.resolution();
  const std::int64_t previews =
      preview.every == 0
          ? 0
          : (times(preview.every) + 1) * std::max<std::int64_t>(std::ssize(preview.prompts), 1);
  return (saves + 1) * file_bytes(shapes, bytes_of_one(settings.output.dtype)) +
         checkpoints * (2 * file_bytes(shapes, 0) + file_bytes(shapes) + file_bytes(optimizer->state())) +
         previews * preview.width.value_or(side) * preview.height.value_or(side) * 3;
}

std::int64_t cache_bytes(const LoraJob& job, const RunPlan& plan) {
  const std::int64_t factor = job.model.vae.config.pixels_per_latent();
  const std::int64_t piece_bytes = clip_positions * job.model.unet.config.context_width *
                                   bytes_of_one(plan.precision.storage_of(text_encoder_name(0)));
  std::int64_t bytes = 0;
  std::set<TokenIds> captions;
  for (const auto* pictures : {&job.examples.pictures(), &job.examples.held_out()}) {
    for (const CaptionedPicture& picture : *pictures) {
      const DatasetSettings& dataset = job.settings.datasets[picture.dataset];
      const std::int64_t maps = 2 * latent_channels + (dataset.alpha_mask || !picture.mask.empty() ? 1 : 0);
      const std::int64_t map_bytes = picture.bucket.width / factor * (picture.bucket.height / factor) * 4;
      bytes += (dataset.flip ? 2 : 1) * (maps * map_bytes + smallest_file);
      if (!job.settings.adapter.text_encoder && captions.insert(picture.tokens).second) {
        bytes += piece_count(picture.tokens) * piece_bytes + smallest_file;
      }
    }
  }
  return bytes;
}

}  // namespace

DiskNeed disk_need(const LoraJob& job, const RunPlan& plan, const Adapter& adapter) {
  return {output_bytes(job, adapter), free_bytes(job.settings.output.dir), cache_bytes(job, plan),
          free_bytes(cache_folder())};
}

std::optional<std::string> disk_warning(const DiskNeed& need, const fs::path& output_folder) {
  if (need.output <= need.output_free) return std::nullopt;
  return concat(output_folder.string(), ": the run may write ", readable_bytes(need.output), ", and ",
                readable_bytes(need.output_free),
                " are free. Set checkpoint.keep, raise checkpoint.every, or free some space.");
}

}  // namespace halftune
