#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <ctime>

#include "base/sha256.h"
#include "base/strings.h"
#include "export/export_recipe.h"
#include "export/writing.h"
#include "nn/precision.h"

namespace halftune {
namespace {

bool is_kohya(const OutputSettings& output) {
  return output.format_for(Medium::images, TaskKind::lora) == ExportFormat::kohya;
}

std::int64_t largest_rank(const AdapterModules& modules) {
  std::int64_t rank = 0;
  for (const auto& [path, module] : modules) rank = std::max(rank, module.rank());
  return rank;
}

// By the file's names, each with the number of modules that it holds.
std::map<std::string, std::pair<AdapterModule, double>> kohya_layers(const AdapterModules& modules,
                                                                     const ExportRecipe& recipe) {
  const AdapterKind& kind = kind_of(modules);
  std::map<std::string, std::pair<AdapterModule, double>> layers;
  std::map<std::pair<std::string, std::int64_t>, std::map<std::int64_t, AdapterModule>> fused;
  for (const auto& [path, module] : modules) {
    const auto moved = recipe.moved_rows.find(path);
    if (moved == recipe.moved_rows.end()) {
      layers.try_emplace(recipe.kohya_names.at(path), module, 1);
    } else if (const LoraName& place = moved->second; place.swapped_rows > 0) {
      layers.try_emplace(place.name,
                         kind.standing_alone(kind.with_halves_swapped(module, place.swapped_rows)), 1);
    } else {
      fused[{place.name, place.fused_rows}].emplace(place.first_row, module);
    }
  }
  for (const auto& [layer, slices] : fused)
    layers.try_emplace(layer.first, kind.stacked(slices, layer.second), static_cast<double>(slices.size()));
  return layers;
}

// diffusers applies one alpha to all attention layers, and the file's dtype rounds it. So every module states
// the same, rounded alpha, and any difference from its own goes into its matrices. In a fused layer, the
// alphas add up as the ranks do.
NamedTensors kohya_tensors(const AdapterModules& modules, const ExportRecipe& recipe, at::ScalarType dtype) {
  const double usual_alpha = usual_module(modules).alpha;
  NamedTensors tensors;
  for (const auto& [name, layer] : kohya_layers(modules, recipe)) {
    const auto& [module, count] = layer;
    const at::Tensor& alpha = tensors[name + ".alpha"] = at::scalar_tensor(usual_alpha * count, dtype);
    // Readers do not scale a module that has no rank.
    const double factor = module.has_rank() ? module.alpha / alpha.item<double>() : module.scale();
    for (const auto& [ending, tensor] : module.kind->written(module, {ExportFormat::kohya, dtype, factor}))
      tensors[name + ending] = tensor;
  }
  return tensors;
}

// This format has no alpha, and its loader mis-scales mixed ranks. So the scale goes into the matrices, and
// zeros pad every module to one rank.
NamedTensors diffusers_tensors(const AdapterModules& modules, at::ScalarType dtype) {
  const std::int64_t rank = largest_rank(modules);
  NamedTensors tensors;
  for (const auto& [path, module] : modules) {
    const ModuleExport how{ExportFormat::diffusers, dtype, module.scale(), rank};
    for (const auto& [ending, tensor] : module.kind->written(module, how)) tensors[path + ending] = tensor;
  }
  return tensors;
}

Metadata file_metadata(const AdapterModules& modules, const ExportRecipe& recipe,
                       const OutputSettings& output, std::int64_t step, const TensorTable& tensors) {
  const std::string hash = sha256(data_section(tensors));
  const std::int64_t rank = is_kohya(output) ? usual_module(modules).rank : largest_rank(modules);

  Metadata metadata = published(recipe.metadata, output);
  metadata["format"] = "pt";
  metadata["ss_output_name"] = metadata["modelspec.title"] = output.name;
  metadata["ss_network_dim"] = concat(rank);
  metadata["ss_network_alpha"] =
      concat(is_kohya(output) ? usual_module(modules).alpha : static_cast<double>(rank));
  metadata["ss_steps"] = concat(step);
  metadata["ss_epoch"] = concat((step + recipe.steps_per_epoch - 1) / recipe.steps_per_epoch);
  metadata["ss_training_finished_at"] = concat(std::time(nullptr));
  metadata["sshs_model_hash"] = hash;
  metadata["modelspec.hash_sha256"] = "0x" + hash;
  metadata["modelspec.date"] = utc_date();
  return metadata;
}

}  // namespace

void export_lora(const AdapterModules& modules, const ExportRecipe& recipe, const OutputSettings& output,
                 std::int64_t step, const fs::path& path) {
  const c10::NoGradGuard no_grad;
  const at::ScalarType dtype = dtype_of(output.dtype);
  const NamedTensors tensors =
      on_host(is_kohya(output) ? kohya_tensors(modules, recipe, dtype) : diffusers_tensors(modules, dtype));
  require_finite(tensors, path);
  const TensorTable table = stored_view_of(tensors);
  write_safetensors(path, {table, file_metadata(modules, recipe, output, step, table)});
  verify_written(path, table);
}

}  // namespace halftune
