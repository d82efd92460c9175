#include "tasks/images/controlnet_export.h"

#include "base/error.h"
#include "export/export_folder.h"
#include "export/planned_tensors.h"
#include "formats/diffusers_configs.h"

namespace halftune {
namespace {

// In the recipe's metadata. The other entries are the weights file's.
constexpr const char* controlnet_config_entry = "config.json";
constexpr const char* controlnet_weights_name = "diffusion_pytorch_model.safetensors";

}  // namespace

ExportRecipe controlnet_recipe(const ControlNetConfig& config, const DiffusionModel& model) {
  ExportRecipe recipe{.metadata = model_spec(model, "controlnet")};
  recipe.metadata[controlnet_config_entry] = controlnet_json(config, model).dump(2) + "\n";
  return recipe;
}

void require_free_for_controlnet(const fs::path& path) {
  require_replaceable(path, {{{controlnet_config_entry, ""}}, {{controlnet_weights_name, nullptr}}});
}

void export_controlnet(const NamedTensors& values, const ExportRecipe& recipe, const OutputSettings& output,
                       std::int64_t step, const fs::path& path) {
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
