#include "tasks/images/controlnet_job.h"

#include <ATen/ATen.h>

#include "base/seeds.h"
#include "data/images/image.h"
#include "families/stable_diffusion/controlnet.h"
#include "formats/controlnet_file.h"
#include "formats/model_layouts.h"
#include "tasks/images/controlnet_export.h"
#include "tasks/images/preview_controls.h"
#include "tasks/unused_tensors.h"

namespace halftune {
namespace {

Weights in_fp32(Weights::Fetch fetch, at::Device device) {
  return {"controlnet", std::move(fetch), PrecisionPlan::uniform({"controlnet"}, Precision::fp32, ""),
          device};
}

}  // namespace

// A resume may have lost the file that the run started from, so overrides are checked against a new one's
// layers.
ControlNetJob::ControlNetJob(Settings project_settings, const std::stop_token& stop)
    : ImageJob(std::move(project_settings), stop) {
  const ControlNet shaped(in_fp32(fetch_shapes(), at::kMeta), new_controlnet_config(model));
  inventory.tensors.insert(shaped.tensors().begin(), shaped.tensors().end());
  require_free_for_controlnet(output_folder(settings, medium).final_export());
  const std::vector<fs::path> controls = preview_control_files(settings.preview);
  preview_control_count_ = controls.size();
  for (const fs::path& file : std::span(controls).first(std::min(controls.size(), preview_prompts().size())))
    verify_image(file);
}

Adapter ControlNetJob::first_adapter(at::Device device) const {
  const fs::path& start = settings.adapter.init_from;
  const auto stored = start.empty() ? StoredComponent<ControlNetConfig>{model.unet.origin, model.unet.tensors,
                                                                        new_controlnet_config(model)}
                                    : open_checked_controlnet(start, model);
  Weights::Fetch values = fetch_stored(stored.origin, stored.tensors);
  if (start.empty())
    values = fetch_new_controlnet(values, derive_seed(settings.train.seed, Purpose::adapter, 0));

  // Building the network names its tensors, which go into the adapter one at a time.
  Adapter adapter(device);
  const auto tune = [&](const std::string& name, const Shape& shape, at::TensorOptions options) {
    const at::Tensor tensor = values(name, shape, options);
    blaming(stored.origin, [&] { adapter.tune("controlnet." + name, tensor); });
    return at::Tensor();
  };
  const ControlNet named(in_fp32(tune, device.is_meta() ? at::kMeta : at::kCPU), stored.config);
  return adapter;
}

ExportRecipe ControlNetJob::recipe(const RunPlan& /*plan*/, const Adapter& adapter) const {
  return controlnet_recipe(tuned_controlnet_config(adapter.tuned(), model), model);
}

void ControlNetJob::require_changed(const Adapter& adapter) const {
  const at::Tensor& reader = adapter.tuned().at("controlnet.controlnet_cond_embedding.conv_out.weight");
  if (reader.to(dtype_of(settings.output.dtype)).any().item<bool>()) return;
  throw unchanged_error("The ControlNet is still blind to its control", settings.output.dtype);
}

std::vector<std::string> ControlNetJob::method_warnings() const {
  const fs::path& start = settings.adapter.init_from;
  std::vector<std::string> warnings;
  if (fs::exists(start)) warnings = open_checked_controlnet(start, model).warnings;
  if (const std::size_t prompts = preview_prompts().size(); preview_control_count_ > prompts) {
    warnings.push_back(concat("preview.controls has ", preview_control_count_, " images, and only the first ",
                              prompts, " will be used. Give preview.prompts one for each."));
  }
  return warnings;
}

StoredComponent<ControlNetConfig> open_checked_controlnet(const fs::path& path, const DiffusionModel& model) {
  StoredComponent<ControlNetConfig> stored = open_controlnet(path, model);
  const ControlNet shaped(in_fp32(fetch_stored(path, stored.tensors), at::kMeta), stored.config);
  const auto unused = unused_tensors(path, stored.tensors, shaped.tensors(), "controlnet.");
  std::ranges::copy(unused_tensor_warnings(path, unused), std::back_inserter(stored.warnings));
  return stored;
}

ControlNetConfig tuned_controlnet_config(const NamedTensors& tuned, const DiffusionModel& model) {
  TensorTable shapes;
  for (const auto& [path, tensor] : tuned) shapes[path] = {"F32", tensor.sizes().vec()};
  return controlnet_config_of(tensors_under(shapes, "controlnet."), model);
}

}  // namespace halftune
