#include "base/seeds.h"
#include "data/images/image.h"
#include "export/writing.h"
#include "tasks/images/methods.h"
#include "tasks/images/preview_sources.h"

namespace halftune {
namespace {

// In the recipe's metadata. The other entries are the weights file's.
constexpr const char* controlnet_config_entry = "config.json";
constexpr const char* controlnet_weights_name = "diffusion_pytorch_model.safetensors";

// A copy of part of the denoiser that learns to follow a control image.
class ControlNetJob final : public ImageJob {
 public:
  ControlNetJob(const Settings& project_settings, const std::stop_token& stop);
  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  void require_changed(const Adapter& adapter) const override;

 private:
  std::vector<std::string> method_warnings() const override;

  const ControlNetHost& host_ = controlnet_host(model);
  std::size_t preview_control_count_ = 0;
};

// A resume may have lost the file that the run started from, so overrides are checked against a new one's
// layers.
ControlNetJob::ControlNetJob(const Settings& project_settings, const std::stop_token& stop)
    : ImageJob(project_settings, stop) {
  model.shapes.merge(model.networks().controlnet_shapes());
  require_replaceable(output_folder(settings, medium).final_export(),
                      {{{controlnet_config_entry, ""}}, {{controlnet_weights_name, nullptr}}});
  const std::vector<fs::path> controls = preview_files(settings.preview.controls, "preview.controls");
  preview_control_count_ = controls.size();
  for (const fs::path& file : std::span(controls).first(std::min(controls.size(), preview_prompts().size())))
    verify_image(file);
}

Adapter ControlNetJob::first_adapter(at::Device device) const {
  const fs::path& start = settings.adapter.init_from;
  if (!start.empty()) host_.review_controlnet(start);
  return host_.first_controlnet(start, derive_seed(settings.train.seed, Purpose::adapter, 0), device);
}

ExportRecipe ControlNetJob::recipe(const RunPlan& /*plan*/, const Adapter& adapter) const {
  ExportRecipe recipe{.metadata = model.metadata(TaskKind::controlnet)};
  recipe.metadata[controlnet_config_entry] = host_.controlnet_config(adapter).dump(2) + "\n";
  return recipe;
}

void ControlNetJob::require_changed(const Adapter& adapter) const {
  if (host_.control_gate(adapter).to(dtype_of(settings.output.dtype)).any().item<bool>()) return;
  throw unchanged_error("The ControlNet is still blind to its control", settings.output.dtype);
}

std::vector<std::string> ControlNetJob::method_warnings() const {
  const fs::path& start = settings.adapter.init_from;
  std::vector<std::string> warnings;
  if (fs::exists(start)) warnings = host_.review_controlnet(start);
  std::ranges::copy(
      spare_preview_warnings("preview.controls", preview_control_count_, preview_prompts().size()),
      std::back_inserter(warnings));
  return warnings;
}

}  // namespace

std::unique_ptr<Job> open_controlnet_job(const Settings& settings, const std::stop_token& stop) {
  return std::make_unique<ControlNetJob>(settings, stop);
}

void export_controlnet(const TrainedResult& result, const fs::path& path) {
  const auto& [values, recipe, output, step] = result;
  constexpr std::string_view prefix = "controlnet.";
  PlannedTensors tensors;
  for (const auto& [name, tensor] : values) {
    if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = planned(tensor, output.dtype);
  }
  if (tensors.empty()) throw RunError(path.string(), ": was not written: the run holds no ControlNet.");
  Metadata metadata = recipe.metadata;
  metadata.erase(controlnet_config_entry);
  metadata.merge(result_metadata(output, step));

  FolderPlan plan;
  plan.texts[controlnet_config_entry] = recipe.metadata.at(controlnet_config_entry);
  plan.writers[controlnet_weights_name] = [&](const fs::path& file) {
    write_planned(file, tensors, metadata);
  };
  write_export_folder(path, plan);
}

}  // namespace halftune
