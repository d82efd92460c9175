#include "tasks/text/gguf_adapter.h"

#include <ATen/ATen.h>

#include "export/writing.h"

namespace halftune {

void require_gguf_holds(const AdapterModules& modules) {
  for (const auto& [name, module] : modules) {
    if (name.starts_with("model.layers.") || name == embeddings_module || name == head_module) continue;
    throw InputError(
        "output.format: gguf cannot hold an adapter of ", name,
        ", which llama.cpp would pass over. Use peft, whose result halftune merge can add to the model.");
  }
}

void export_gguf_adapter(const AdapterModules& modules, const ExportRecipe& recipe,
                         const OutputSettings& output, const fs::path& path) {
  kind_of(modules).require_format(ExportFormat::gguf);
  const GgufNaming naming(recipe.metadata);
  // The file states one alpha, so any difference from a module's own goes into its matrices.
  const double usual = usual_module(modules).alpha;
  const auto alpha = static_cast<float>(usual == 0 ? 1 : usual);
  NamedTensors tensors;
  for (const auto& [name, module] : modules) {
    ModuleExport how{ExportFormat::gguf, dtype_of(output.dtype), module.alpha / alpha};
    how.is_table = name == embeddings_module;
    const std::string weight = name + ".weight";
    AdapterModule moved = module;
    moved.tensors["up"] = naming.with_rows_moved(weight, module["up"]);
    moved.tensors["down"] = naming.with_columns_moved(weight, module["down"]);
    for (const auto& [ending, tensor] : module.kind->written(moved, how))
      tensors[naming.name_of(weight) + ending] = tensor;
  }
  tensors = on_host(tensors);
  require_finite(tensors, path);
  const std::string bytes = gguf_bytes({{"general.architecture", naming.architecture().name},
                                        {"general.type", "adapter"},
                                        {"general.name", output.name},
                                        {"adapter.type", "lora"},
                                        {"adapter.lora.alpha", alpha}},
                                       stored_view_of(tensors));
  write_atomically(path, bytes);
  verify_written(path, bytes);
}

}  // namespace halftune
