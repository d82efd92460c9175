#include "tasks/text/gguf_adapter.h"

#include <ATen/ATen.h>

#include "export/writing.h"
#include "formats/gguf.h"

namespace halftune {
namespace {

std::string gguf_name(const std::string& path) {
  if (path == embeddings_module) return "token_embd.weight";
  if (path == head_module) return "output.weight";
  const std::map<std::string, std::string> names = {
      {"q_proj", "attn_q"},      {"k_proj", "attn_k"},  {"v_proj", "attn_v"},     {"o_proj", "attn_output"},
      {"gate_proj", "ffn_gate"}, {"up_proj", "ffn_up"}, {"down_proj", "ffn_down"}};
  return concat("blk.", split(path, '.').at(2), ".", names.at(path.substr(path.rfind('.') + 1)), ".weight");
}

// Some architectures of llama.cpp rotate neighbouring rows of a head, where transformers pairs the head's two
// halves.
at::Tensor interleaved(const at::Tensor& rows, std::int64_t head_width) {
  return rows.unflatten(0, {-1, 2, head_width / 2}).transpose(1, 2).flatten(0, 2);
}

}  // namespace

Metadata gguf_recipe(const TextModel& model) {
  return {{"head_width", concat(model.stored.config.first_attention().head_width)}};
}

void export_gguf_adapter(const AdapterModules& modules, const ExportRecipe& recipe,
                         const OutputSettings& output, const fs::path& path) {
  const FamilySpec& family = family_named(recipe.metadata.at("family"));
  // The file states one alpha, so any difference from a module's own goes into its matrices.
  const double usual = usual_module(modules).alpha;
  const auto alpha = static_cast<float>(usual == 0 ? 1 : usual);
  NamedTensors tensors;
  for (const auto& [name, module] : modules) {
    ModuleExport how{ExportFormat::gguf, dtype_of(output.dtype), module.alpha / alpha};
    how.is_table = name == embeddings_module;
    if (family.gguf_rotates_neighbours && (name.ends_with("q_proj") || name.ends_with("k_proj"))) {
      how.reordered = [&](const at::Tensor& rows) {
        return interleaved(rows, std::stoll(recipe.metadata.at("head_width")));
      };
    }
    for (const auto& [ending, tensor] : module.kind->written(module, how))
      tensors[gguf_name(name) + ending] = tensor;
  }
  tensors = on_host(tensors);
  require_finite(tensors, path);
  const std::string bytes = gguf_bytes({{"general.architecture", family.gguf_architecture},
                                        {"general.type", "adapter"},
                                        {"general.name", output.name},
                                        {"adapter.type", "lora"},
                                        {"adapter.lora.alpha", alpha}},
                                       stored_view_of(tensors));
  write_atomically(path, bytes);
  verify_written(path, bytes);
}

}  // namespace halftune
