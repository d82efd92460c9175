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

// diffusers applies one alpha to all attention layers, and the file's dtype rounds it. So every module states
// the same, rounded alpha, and any difference from its own goes into its matrices.
NamedTensors kohya_tensors(const AdapterModules& modules, const ExportRecipe& recipe, at::ScalarType dtype) {
  const at::Tensor alpha = at::scalar_tensor(usual_module(modules).alpha, dtype);
  NamedTensors tensors;
  for (const auto& [path, module] : modules) {
    const std::string& name = recipe.kohya_names.at(path);
    tensors[name + ".alpha"] = alpha;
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
