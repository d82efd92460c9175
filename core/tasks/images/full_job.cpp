#include <ATen/ATen.h>

#include "tasks/forecast/forecast.h"
#include "tasks/images/methods.h"

namespace halftune {
namespace {

// Every weight of the denoiser, and of the text encoders if asked.
class FullJob final : public ImageJob {
 public:
  FullJob(const Settings& project_settings, const std::stop_token& stop);
  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  void require_changed(const Adapter& adapter) const override;
  std::int64_t export_bytes(const Adapter& adapter) const override;

 private:
  // By full path.
  TensorTable tuned_tensors() const;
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
      if (!model.is_unread(path) || view_of(tensor).to(at::kFloat).isfinite().all().item<bool>())
        tuned[path] = tensor;
    }
  }
  return tuned;
}

void FullJob::require_writable_rest(const TensorTable& tuned) const {
  for (const auto& [path, tensor] : plan_model(model, settings.output.dtype)) {
    if (tensor.unread || tuned.contains(path)) continue;
    if (tensor.values().to(tensor.dtype).isfinite().all().item<bool>()) continue;
    require_finite_weights(model, path);
    throw InputError(model.path.string(), ": the tensor ", path, " is too large for ",
                     name_of(settings.output.dtype), ". Set output.dtype = \"fp32\".");
  }
}

Adapter FullJob::first_adapter(at::Device device) const {
  const TensorTable tuned = tuned_tensors();
  if (!device.is_meta()) require_writable_rest(tuned);
  Adapter adapter(device);
  for (const auto& [path, stored] : tuned) {
    if (device.is_meta()) {
      adapter.tune(path, model.shapes.at(path));
    } else {
      blaming(model.path, [&, &name = path, &values = stored] { adapter.tune(name, view_of(values)); });
      evict({{path, stored}});
    }
  }
  return adapter;
}

// The export is made from the base model, which has all that it needs.
ExportRecipe FullJob::recipe(const RunPlan& /*plan*/, const Adapter& /*adapter*/) const { return {}; }

// The VAE may be written in fp32.
std::int64_t FullJob::export_bytes(const Adapter& /*adapter*/) const {
  std::int64_t bytes = 0;
  for (const auto& [path, tensor] : model.shapes)
    bytes += file_bytes({{path, tensor}}, is_within(path, "vae") ? Precision::fp32 : settings.output.dtype);
  return bytes;
}

void FullJob::require_changed(const Adapter& adapter) const {
  const at::ScalarType dtype = dtype_of(settings.output.dtype);
  for (const auto& [path, stored] : tuned_tensors()) {
    if (model.is_unread(path)) continue;
    if (!adapter.tuned().at(path).to(at::kCPU, dtype).equal(view_of(stored).to(dtype))) return;
  }
  throw unchanged_error("The model is still the base model", settings.output.dtype);
}

}  // namespace

std::unique_ptr<Job> open_full_job(const Settings& settings, const std::stop_token& stop) {
  return std::make_unique<FullJob>(settings, stop);
}

void export_tuned_model(const TrainedResult& result, const StoredImageModel& model, const fs::path& path) {
  PlannedTensors tensors = plan_model(model, result.output.dtype);
  for (const auto& [name, tensor] : result.values) {
    const auto own = tensors.find(name);
    if (own == tensors.end() || tensor.sizes() != own->second.shape) {
      throw RunError(path.string(), ": was not written: the model has no place for ", name, " of the shape ",
                     tensor.sizes(), ". Set model.path to the model that was tuned.");
    }
    own->second = planned(tensor, result.output.dtype);
  }
  model.write(path, tensors,
              {.format = result.output.format_for(Medium::images, TaskKind::full),
               .metadata = result_metadata(result.output, result.step),
               .tuned = true});
}

}  // namespace halftune
