#include "tasks/images/full_job.h"

#include <ATen/ATen.h>

#include "formats/model_layouts.h"
#include "tasks/forecast/disk_need.h"
#include "tasks/images/model_writer.h"

namespace halftune {

FullJob::FullJob(Settings project_settings, const std::stop_token& stop)
    : ImageJob(std::move(project_settings), stop) {
  const OutputFolder output = output_folder(settings, medium);
  if (exports_folder(output.format, output.task)) require_free_for_pipeline(output.final_export(), model);
}

TensorTable FullJob::tuned_tensors() const {
  TensorTable tuned;
  for (const auto& [component, table] : components_of(model)) {
    if (component == "vae" || (component != "unet" && !settings.adapter.text_encoder)) continue;
    for (const auto& [name, tensor] : *table) {
      const std::string path = concat(component, ".", name);
      if (!inventory.tensors.contains(path)) continue;
      // Merged models often hold NaN where nothing reads it.
      if (!is_unread(model, path) || view_of(tensor).to(at::kFloat).isfinite().all().item<bool>())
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
      adapter.tune(path, inventory.tensors.at(path));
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
  for (const auto& [path, tensor] : inventory.tensors)
    bytes += file_bytes({{path, tensor}}, is_within(path, "vae") ? Precision::fp32 : settings.output.dtype);
  return bytes;
}

void FullJob::require_changed(const Adapter& adapter) const {
  const at::ScalarType dtype = dtype_of(settings.output.dtype);
  for (const auto& [path, stored] : tuned_tensors()) {
    if (is_unread(model, path)) continue;
    if (!adapter.tuned().at(path).to(at::kCPU, dtype).equal(view_of(stored).to(dtype))) return;
  }
  throw unchanged_error("The model is still the base model", settings.output.dtype);
}

}  // namespace halftune
