#include "adapters/peft_adapter.h"

#include "adapters/adapter_file.h"
#include "formats/model_layout.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

void sort_peft_tensors(const TensorFile& file, const PeftOptions& options, PeftAdapter& adapter) {
  constexpr std::size_t longest_name = 200;
  if (file.tensors.empty())
    throw InputError("holds no tensors: it was saved wrongly. Use another copy of it.");
  StoredModules stored;
  for (const auto& [key, tensor] : file.tensors) {
    // A state saved straight from a model keeps the adapter's name and its wrappers.
    std::string name = key;
    for (const char* part : {".default", ".base_layer", ".modules_to_save"})
      name = replace_all(name, part, "");
    if (name.starts_with(peft_prefix)) name.erase(0, std::string_view(peft_prefix).size());
    if (name.size() <= longest_name && take_tensor(name, tensor, stored)) continue;
    if (name.size() > longest_name || name.find(".lora_") != std::string::npos) {
      throw InputError("holds ", key,
                       ", which is no part of a plain LoRA. Merge it into its model with PEFT.");
    }
    if (name.find(".original_module.") == std::string::npos) adapter.copies[name] = tensor;
  }
  for (const auto& [path, module] : stored)
    adapter.modules.emplace(path, read_module(path, module, options, file.metadata));
}

}  // namespace

PeftAdapter read_peft_folder(const fs::path& path) {
  if (!fs::exists(path)) throw InputError(path.string(), ": the adapter does not exist. Check the path.");
  PeftAdapter adapter{peft_folder_of(path)};
  const fs::path config_file = adapter.folder / peft_config_name;
  if (std::error_code absent; !fs::exists(config_file, absent)) {
    throw InputError(path.string(), ": is not a PEFT adapter. A language model takes a folder that holds ",
                     peft_config_name, path.extension() == ".gguf" ? "; export the step as peft." : ".");
  }
  const std::string config = read_file(config_file);
  const PeftOptions options = blaming(config_file, [&] { return PeftOptions(config); });

  fs::path weights = adapter.folder / peft_weights_name;
  if (!fs::exists(weights) && !fs::exists(weights.replace_extension(".bin"))) {
    throw InputError(adapter.folder.string(), ": has no ", peft_weights_name,
                     ", nor the same as a .bin file. ", "Download the adapter's weights.");
  }
  const TensorFile file = read_tensor_file(weights);
  blaming(weights, [&] { sort_peft_tensors(file, options, adapter); });
  adapter.metadata = file.metadata;
  adapter.base_model = options.base_model();
  return adapter;
}

}  // namespace halftune
