#include "formats/peft_folder.h"

#include "formats/model_layouts.h"
#include "formats/peft_options.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

// An embedding's update is the transpose of B A.
StoredTensor transpose_of(StoredTensor matrix) {
  if (matrix.shape.size() != 2) return {};
  std::swap(matrix.shape[0], matrix.shape[1]);
  matrix.transposed = true;
  return matrix;
}

void sort_peft_tensors(const TensorTable& tensors, PeftAdapter& adapter) {
  constexpr std::size_t longest_name = 200;
  for (const auto& [key, tensor] : tensors) {
    // A state saved straight from a model keeps the adapter's name and its wrappers.
    std::string name = key;
    for (const char* part : {".default", ".base_layer", ".modules_to_save"})
      name = replace_all(name, part, "");
    if (name.starts_with(peft_prefix)) name.erase(0, std::string_view(peft_prefix).size());
    const std::size_t mark = name.rfind(".lora_");
    const std::string path = name.substr(0, mark);
    const std::string part = name.size() > longest_name ? "?" : name.substr(path.size());
    if (part.empty()) {
      if (name.find(".original_module.") == std::string::npos) adapter.copies[name] = tensor;
    } else if (part == ".lora_A.weight") {
      adapter.modules[path].down = tensor;
    } else if (part == ".lora_B.weight") {
      adapter.modules[path].up = tensor;
    } else if (part == ".lora_embedding_A") {
      adapter.modules[path].up = transpose_of(tensor);
    } else if (part == ".lora_embedding_B") {
      adapter.modules[path].down = transpose_of(tensor);
    } else {
      throw InputError("holds ", key,
                       ", which is no part of a plain LoRA. Merge it into its model with PEFT.");
    }
  }
  if (tensors.empty()) throw InputError("holds no tensors: it was saved wrongly. Use another copy of it.");
  for (const auto& [path, module] : adapter.modules) {
    if (module.down.shape.size() == 2 && module.up.shape.size() == 2 && module.down.shape[0] > 0) continue;
    throw InputError("a matrix of ", path, " is missing or empty. Download the adapter again.");
  }
}

}  // namespace

fs::path peft_folder_of(const fs::path& path) {
  const bool is_part = !fs::is_directory(path) && path.filename().string().starts_with("adapter_");
  return is_part ? fs::absolute(path).parent_path() : path;
}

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
  blaming(weights, [&] { sort_peft_tensors(file.tensors, adapter); });
  blaming(config_file, [&] {
    for (auto& [name, module] : adapter.modules) module.alpha = options.alpha_of(name, module.down.shape[0]);
  });
  adapter.metadata = file.metadata;
  adapter.base_model = options.base_model();
  return adapter;
}

}  // namespace halftune
