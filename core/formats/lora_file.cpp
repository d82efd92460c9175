#include "formats/lora_file.h"

#include <cmath>

#include "formats/controlnet_file.h"
#include "formats/file_kind.h"
#include "formats/model_layouts.h"
#include "formats/peft_folder.h"
#include "formats/peft_options.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

constexpr const char* bundle_prefix = "bundle_emb.";

enum class Part { down, up, alpha };

struct LoraKey {
  std::string module;
  Part part = Part::down;
};

std::optional<LoraKey> parse_key(const std::string& key) {
  static const std::vector<std::pair<std::string, Part>> endings = {
      {".alpha", Part::alpha},
      {".lora_down.weight", Part::down},
      {".lora_up.weight", Part::up},
      {".lora_A.default.weight", Part::down},
      {".lora_B.default.weight", Part::up},
      {".lora_A.weight", Part::down},
      {".lora_B.weight", Part::up},
      {".lora.down.weight", Part::down},
      {".lora.up.weight", Part::up},
      {"_lora.down.weight", Part::down},
      {"_lora.up.weight", Part::up},
      {".lora_linear_layer.down.weight", Part::down},
      {".lora_linear_layer.up.weight", Part::up}};
  for (const auto& [ending, part] : endings) {
    if (!key.ends_with(ending)) continue;
    // Old diffusers files hang their adapters on attention processors.
    std::string module = replace_all(key.substr(0, key.size() - ending.size()), ".processor.", ".");
    if (const auto at = module.find(".self_attn.to_"); at != std::string::npos) {
      module = replace_all(module, ".self_attn.to_", ".self_attn.") + "_proj";
    }
    if (module.starts_with(peft_prefix)) module.erase(0, std::string_view(peft_prefix).size());
    if (module.ends_with(".to_out")) module += ".0";
    return LoraKey{module, part};
  }
  return std::nullopt;
}

std::pair<std::string, std::string> component_and_rest(const std::string& module_path) {
  const auto dot = module_path.find('.');
  return {module_path.substr(0, dot), module_path.substr(dot + 1)};
}

std::string kohya_name(const std::string& prefix, const std::string& path) {
  return concat("lora_", prefix, "_", replace_all(path, ".", "_"));
}

fs::path lora_file_of(const fs::path& path) {
  if (!fs::is_directory(path)) return path;
  for (const char* name : {peft_weights_name, "pytorch_lora_weights.safetensors", "adapter_model.bin",
                           "pytorch_lora_weights.bin"}) {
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
  if (has_prefix(file.tensors, peft_prefix))
    return PeftOptions(read_file(path.parent_path() / peft_config_name));
  return PeftOptions("{}", component + ".");
}

void take_part(const std::string& name, const StoredTensor& tensor, Part part, StoredLora& lora) {
  if (part == Part::alpha) {
    const std::vector<double> alpha = tensor.values();
    if (alpha.size() != 1) throw InputError("the tensor ", name, " is not one number. Download it again.");
    lora.alpha = alpha.front();
    return;
  }
  StoredTensor& matrix = part == Part::down ? lora.down : lora.up;
  if (!matrix.dtype.empty()) {
    throw InputError("holds ", name, " under a second name too. Use a LoRA that adapts each layer once.");
  }
  matrix = tensor;
}

void complete(const std::string& own_path, const PeftOptions& options, StoredLora& lora) {
  if (lora.down.shape.size() < 2 || lora.up.shape.size() < 2 || lora.down.shape[0] == 0) {
    throw InputError("the adapter of ", own_path, " lacks its down or up matrix. Download it again.");
  }
  if (lora.alpha == 0) lora.alpha = options.alpha_of(own_path, lora.down.shape[0]);
  if (!std::isfinite(lora.alpha)) throw InputError("the alpha of ", own_path, " is not a finite number.");
}

}  // namespace

std::string KohyaNames::of(const std::string& module_path) const {
  const auto [component, rest] = component_and_rest(module_path);
  if (component == "unet") return kohya_name("unet", family_ == Family::sdxl ? ldm_.of(rest) : rest);
  if (family_ != Family::sdxl) return kohya_name("te", rest);
  return kohya_name(component == "text_encoder" ? "te1" : "te2", rest);
}

std::vector<std::string> KohyaNames::aliases(const std::string& module_path) const {
  const auto [component, rest] = component_and_rest(module_path);
  if (component == "unet") {
    return {module_path, rest, kohya_name("unet", rest), kohya_name("unet", ldm_.of(rest))};
  }
  std::vector<std::string> names;
  // transformers 5 has no text_model inside an encoder that lacks a projection.
  for (const std::string& path : {rest, replace_all(rest, "text_model.", "")}) {
    names.push_back(concat(component, ".", path));
    names.push_back(kohya_name(component == "text_encoder" ? "te1" : "te2", path));
    if (component == "text_encoder") names.push_back(kohya_name("te", path));
  }
  return names;
}

bool bundles_embeddings(const fs::path& path) {
  return has_prefix(read_tensor_file(path).tensors, bundle_prefix);
}

std::map<std::string, StoredLora> read_lora(const fs::path& path, const DiffusionModel& model,
                                            const std::vector<std::string>& module_paths) {
  if (is_controlnet_folder(path)) {
    throw InputError(path.string(), ": is a ControlNet, not a LoRA. Use a kohya or diffusers LoRA.");
  }
  const TensorFile file = read_tensor_file(lora_file_of(path));
  if (const auto identity = identify(file); identity.kind != FileKind::lora) {
    throw InputError(path.string(), ": is ", identity.description,
                     ", not a LoRA. Use a kohya or diffusers LoRA.");
  }
  const KohyaNames names(model.family, model.unet.config);
  std::map<std::string, std::string> path_by_alias;
  for (const std::string& module_path : module_paths) {
    for (const std::string& alias : names.aliases(module_path)) path_by_alias[alias] = module_path;
  }

  return blaming(path, [&] {
    std::map<std::string, StoredLora> modules;
    std::map<std::string, std::string> own_paths;  // as the file spells them
    std::vector<std::string> foreign;
    for (const auto& [name, tensor] : file.tensors) {
      if (name == "v_pred" || name == "ztsnr" || name.starts_with(bundle_prefix)) continue;
      if (name.ends_with(".dora_scale") || name.find("lora_magnitude_vector") != std::string::npos) {
        throw InputError("is a DoRA adapter, which is not supported. Use a plain LoRA.");
      }
      const auto key = parse_key(name);
      const auto found = key ? path_by_alias.find(key->module) : path_by_alias.end();
      if (found == path_by_alias.end()) {
        foreign.push_back(name);
      } else {
        take_part(name, tensor, key->part, modules[found->second]);
        own_paths[found->second] = key->module;
      }
    }
    if (!foreign.empty()) {
      throw InputError("does not fit this ", family_title(model.family), " model, which has no place for ",
                       first_few(foreign), ". Use a plain LoRA made for this model's family.");
    }
    std::map<std::string, PeftOptions> options;
    for (auto& [module_path, lora] : modules) {
      const std::string component = component_and_rest(module_path).first;
      if (!options.contains(component))
        options.emplace(component, lora_options(lora_file_of(path), file, component));
      const std::string& own = own_paths.at(module_path);
      complete(own.starts_with(component + ".") ? component_and_rest(own).second : own, options.at(component),
               lora);
    }
    return modules;
  });
}

}  // namespace halftune
