#include <ATen/ATen.h>

#include "tasks/forecast/forecast.h"
#include "tasks/images/methods.h"

namespace halftune {
namespace {

PlannedTensors written_tensors(const StoredImageModel& model, const OutputSettings& output) {
  return plan_written(model, output.format_for(Medium::images, TaskKind::full), output.dtype);
}

// Every weight of the denoiser, and of the text encoders if asked.
class FullJob final : public ImageJob {
 public:
  FullJob(const Settings& project_settings, const std::stop_token& stop);
  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  void require_changed(const Adapter& adapter) const override;
  std::int64_t export_bytes(const Adapter& adapter) const override;
  TensorTable tuned_tensors() const override;

 private:
  // So that no run ends in an export that cannot be written.
  void require_writable_rest(const TensorTable& tuned) const;
};

FullJob::FullJob(const Settings& project_settings, const std::stop_token& stop)
    : ImageJob(project_settings, stop) {
  const OutputFolder output = output_folder(settings, medium);
  if (exports_folder(output.format, output.task)) model.require_free_folder(output.final_export());
}

TensorTable FullJob::tuned_tensors() const {
  TensorTable tuned;
  for (const ModelComponent& component : model.components) {
    if (component.kind == ComponentKind::vae ||
        (component.kind == ComponentKind::text_encoder && !settings.adapter.text_encoder))
      continue;
    for (const auto& [name, tensor] : *component.tensors) {
      const std::string path = concat(component.name, ".", name);
      if (!model.shapes.contains(path)) continue;
      // Merged models often hold NaN where nothing reads it.
      if (!model.is_unread(path) || all_finite(view_of(tensor, at::kFloat)))
        (tuned[path] = tensor).shape = model.shapes.at(path).sizes().vec();
    }
  }
  return tuned;
}

void FullJob::require_writable_rest(const TensorTable& tuned) const {
  for (const auto& [path, tensor] : written_tensors(model, settings.output)) {
    if (tensor.unread || tuned.contains(path)) continue;
    if (all_finite(tensor.values().to(tensor.dtype))) continue;
    require_finite_weights(model, path);
    throw InputError(model.path.string(), ": the tensor ", path, " is too large for ",
                     name_of(settings.output.dtype), ". Set output.dtype = \"fp32\".");
  }
}

Adapter FullJob::first_adapter(at::Device device) const {
  Adapter adapter(device);
  tune_stored(adapter, tuned_tensors(), model.path);
  return adapter;
}

// The export is made from the base model, which has all that it needs.
ExportRecipe FullJob::recipe(const RunPlan& /*plan*/, const Adapter& /*adapter*/) const {
  require_writable_rest(tuned_tensors());
  return {};
}

std::int64_t FullJob::export_bytes(const Adapter& /*adapter*/) const {
  const ExportFormat format = settings.output.format_for(medium, settings.task);
  return model.written_bytes(written_tensors(model, settings.output), format);
}

void FullJob::require_changed(const Adapter& adapter) const {
  TensorTable start = tuned_tensors();
  std::erase_if(start, [&](const auto& entry) { return model.is_unread(entry.first); });
  require_tuned(adapter, start, settings.output.dtype);
}

}  // namespace

std::unique_ptr<Job> open_full_job(const Settings& settings, const std::stop_token& stop) {
  return std::make_unique<FullJob>(settings, stop);
}

void export_tuned_model(const TrainedResult& result, const StoredImageModel& model, const fs::path& path) {
  PlannedTensors tensors = written_tensors(model, result.output);
  plan_tuned(tensors, result.values, result.output.dtype, path);
  model.write(path, tensors,
              {.format = result.output.format_for(Medium::images, TaskKind::full),
               .metadata = result_metadata(result.output, result.step),
               .tuned = true});
}

}  // namespace halftune
