#include "adapters/adapter_file.h"

#include <cmath>

#include "formats/model_layout.h"
#include "formats/peft_folder.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

constexpr const char* bundle_prefix = "bundle_emb.";

const AdapterKey* key_ending(const std::string& key) {
  for (const AdapterKind* kind : adapter_kinds()) {
    for (const AdapterKey& known : kind->spec.keys) {
      // GGUF gives a table's matrices the usual endings.
      const bool other_use =
          known.written_in.contains(ExportFormat::gguf) && known.of_table != key.starts_with("token_embd.");
      if (key.ends_with(known.ending) && !other_use) return &known;
    }
  }
  return nullptr;
}

std::string layer_name(const std::string& key, std::string_view ending) {
  // Old diffusers files hang their adapters on attention processors.
  std::string name = replace_all(key.substr(0, key.size() - ending.size()), ".processor.", ".");
  if (name.find(".self_attn.to_") != std::string::npos) {
    name = replace_all(name, ".self_attn.to_", ".self_attn.") + "_proj";
  }
  if (name.starts_with(peft_prefix)) name.erase(0, std::string_view(peft_prefix).size());
  return name.ends_with(".to_out") ? name + ".0" : name;
}

StoredTensor transpose_of(StoredTensor matrix) {
  if (matrix.shape.size() != 2) return matrix;
  std::swap(matrix.shape[0], matrix.shape[1]);
  matrix.transposed = true;
  return matrix;
}

fs::path lora_file_of(const fs::path& path) {
  if (!fs::is_directory(path)) return path;
  for (const char* name :
       {peft_weights_name, diffusers_lora_name, "adapter_model.bin", "pytorch_lora_weights.bin"}) {
    if (fs::exists(path / name)) return path / name;
  }
  throw InputError(path.string(),
                   ": is a folder, and no diffusers or PEFT adapter. Name the LoRA's .safetensors file.");
}

// diffusers keeps PEFT's options in the metadata, and PEFT beside the file. Without any, alpha is the rank.
PeftOptions lora_options(const fs::path& path, const TensorFile& file, const std::string& component) {
  if (const auto entry = file.metadata.find("lora_adapter_metadata"); entry != file.metadata.end()) {
    return PeftOptions(entry->second, component + ".");
  }
  // Some trainers of transformers write PEFT's prefix into a file that stands alone, as diffusers knows.
  const fs::path config = path.parent_path() / peft_config_name;
  const bool alone =
      component == "transformer" && path.stem() != fs::path(peft_weights_name).stem() && !fs::exists(config);
  if (has_prefix(file.tensors, peft_prefix) && !alone) return PeftOptions(read_file(config));
  return PeftOptions("{}", component + ".");
}

// The modules in one of a file's layers, by their first rows.
using LayerParts = std::map<std::int64_t, std::pair<std::string, LoraName>>;

std::map<std::string, LayerParts> layers_by_name(const AdaptableModel& model) {
  std::map<std::string, LayerParts> layers;
  for (const auto& [path, shape] : model.shapes) {
    for (const LoraName& name : model.names(path))
      layers[layer_name(name.name, "")][name.first_row] = {path, name};
  }
  return layers;
}

AdapterModules parts_of(const AdapterModule& module, const LayerParts& parts, const AdaptableModel& model) {
  const auto fused_weight = [&] {
    std::vector<at::Tensor> slices;
    slices.reserve(parts.size());
    for (const auto& [first, part] : parts) slices.push_back(model.weight(part.first));
    return at::cat(slices);
  };
  AdapterModules modules;
  for (const auto& [first, part] : parts) {
    const auto& [path, name] = part;
    const std::int64_t rows = model.shapes.at(path).front();
    if (name.fused_rows == 0) {
      modules.emplace(path, name.swapped_rows > 0 ? module.kind->with_halves_swapped(module, rows) : module);
    } else if (auto slice = module.kind->rows_of(module, {{first, rows}}, fused_weight)) {
      modules.emplace(path, std::move(*slice));
    }
  }
  return modules;
}

}  // namespace

std::optional<std::string> take_tensor(const std::string& key, const StoredTensor& tensor,
                                       StoredModules& modules) {
  // A state saved straight from a model keeps PEFT's name for the adapter.
  const std::string plain = replace_all(key, ".default", "");
  if (constexpr std::string_view ending = ".alpha"; plain.ends_with(ending)) {
    const std::vector<double> alpha = tensor.values();
    if (alpha.size() != 1) throw InputError("the tensor ", key, " is not one number. Download it again.");
    modules[layer_name(plain, ending)].alpha = alpha.front();
    return layer_name(plain, ending);
  }
  const AdapterKey* known = key_ending(plain);
  if (known == nullptr) return std::nullopt;
  std::string name = layer_name(plain, known->ending);
  StoredModule& module = modules[name];
  module.is_table = module.is_table || known->of_table;
  if (!module.tensors.emplace(known->tensor, known->transposed ? transpose_of(tensor) : tensor).second) {
    throw InputError("holds ", key, " under a second name too. Use a LoRA that adapts each layer once.");
  }
  return name;
}

bool is_exact_key(const std::string& key) {
  const AdapterKey* known = key_ending(key);
  return known != nullptr && std::ranges::any_of(adapter_kinds(), [&](const AdapterKind* kind) {
           return kind->spec.exact.contains(known->tensor);
         });
}

AdapterModule read_module(const std::string& name, const StoredModule& stored, const PeftOptions& options,
                          const Metadata& metadata) {
  NamedTensors tensors;
  for (const auto& [part, tensor] : stored.tensors) tensors[part] = view_of(tensor);
  const AdapterKind* kind = find_kind(tensors);
  if (kind == nullptr || std::ranges::any_of(tensors, [&](const auto& entry) {
        return entry.second.dim() < (kind->spec.exact.contains(entry.first) ? 1 : 2) ||
               entry.second.numel() == 0;
      })) {
    throw InputError("a matrix of ", name, " is missing or empty, so the file is damaged; or it joins two ",
                     "kinds, such as LoKr with DoRA, which Halftune lacks. Use a whole adapter of one kind.");
  }
  options.require_kind(kind->spec.type);
  kind->after_reading(tensors, stored.is_table, metadata);
  AdapterModule module(std::move(tensors), stored.alpha);
  if (!module.has_rank()) {
    module.alpha = options.scale_of(name) * static_cast<double>(module.rank());
  } else if (module.alpha == 0) {
    module.alpha = options.alpha_of(name, module.rank());
  }
  if (!std::isfinite(module.alpha)) throw InputError("the alpha of ", name, " is not a finite number.");
  return module;
}

bool bundles_embeddings(const fs::path& path) {
  return has_prefix(read_tensor_file(path).tensors, bundle_prefix);
}

AdapterModules read_adapter_file(const fs::path& path, const AdaptableModel& model) {
  if (is_controlnet_folder(path)) {
    throw InputError(path.string(), ": is a ControlNet, not a LoRA. Use a kohya or diffusers LoRA.");
  }
  const TensorFile file = read_tensor_file(lora_file_of(path));
  if (const auto identity = identify(file); identity.kind != FileKind::lora) {
    throw InputError(path.string(), ": is ", identity.description,
                     ", not a LoRA. Use a kohya or diffusers LoRA.");
  }
  const std::map<std::string, LayerParts> layers = layers_by_name(model);
  const std::string remedy = model.remedy(file.tensors);

  return blaming(path, [&] {
    StoredModules stored;
    std::vector<std::string> foreign;
    for (const auto& [key, tensor] : file.tensors) {
      if (key == "v_pred" || key == "ztsnr" || key.starts_with(bundle_prefix)) continue;
      // SimpleTuner saves a head that served only its training loss.
      if (key.find("repa_projector.") != std::string::npos) continue;
      if (key.ends_with(".w_norm"))
        throw InputError("trains norms too (LyCORIS's train_norm), which Halftune lacks. Use one without.");
      if (!layers.contains(take_tensor(key, tensor, stored).value_or(""))) foreign.push_back(key);
    }
    if (!foreign.empty()) {
      throw InputError("does not fit this ", model.title, " model, which has no place for ",
                       first_few(foreign), ". ", remedy);
    }
    AdapterModules modules;
    std::map<std::string, PeftOptions> options;
    for (const auto& [name, module] : stored) {
      const auto& [module_path, layer] = layers.at(name).begin()->second;
      const std::string component = module_path.substr(0, module_path.find('.'));
      if (!options.contains(component))
        options.emplace(component, lora_options(lora_file_of(path), file, component));
      // PEFT's options know it by its path.
      std::string own = layer.name;
      if (own.starts_with(component + ".")) own.erase(0, component.size() + 1);
      const AdapterModule whole = read_module(own, module, options.at(component), file.metadata);
      Shape shape = model.shapes.at(module_path);
      if (layer.fused_rows > 0) shape.front() = layer.fused_rows;
      require_fit(layer.fused_rows > 0 ? name : module_path, whole, shape, remedy);
      AdapterModules parts = parts_of(whole, layers.at(name), model);
      modules.merge(parts);
      if (!parts.empty()) {
        throw InputError("holds ", name, " under a second name too. Use a LoRA that adapts each layer once.");
      }
    }
    return modules;
  });
}

}  // namespace halftune
