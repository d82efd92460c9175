#include "formats/model_layout.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/bounded_json.h"
#include "base/hub_id.h"
#include "formats/tensor_file.h"

namespace halftune {

ModelFiles model_files(const fs::path& path) {
  if (!fs::exists(path)) {
    throw InputError(path.string(), ": the model does not exist. Name a checkpoint file, a diffusers folder ",
                     "or a Hugging Face id (OWNER/NAME).");
  }
  if (path.filename() == pipeline_index_name || path.filename() == modular_index_name)
    return model_files(fs::absolute(path).parent_path());
  ModelFiles files{.path = path};
  files.config = [path](const std::string& name) { return json_if_present(path / name); };
  if (!fs::is_directory(path)) files.file = read_tensor_file(path);
  return files;
}

std::string architecture_name(const nlohmann::json& config) {
  const nlohmann::json classes = config.value("architectures", nlohmann::json());
  const bool named = classes.is_array() && !classes.empty() && classes.front().is_string();
  return named ? classes.front().get<std::string>() : "";
}

bool is_controlnet_folder(const fs::path& path) {
  try {
    const nlohmann::json name = json_if_present(path / "config.json").value("_class_name", nlohmann::json());
    return name.dump().find("ControlNet") != std::string::npos;
  } catch (const std::runtime_error&) {
    return false;
  }
}

std::vector<std::string> weight_file_names(ComponentKind kind) {
  // The fp16 variant can be used straight from its mapping, except by the VAE, which runs in fp32.
  std::array variants = {".fp16", "", ".bf16"};
  // A language model's repository seldom has variants, and asking for them takes time.
  if (kind == ComponentKind::vae || kind == ComponentKind::language_model)
    std::swap(variants[0], variants[1]);
  const bool plain = kind == ComponentKind::text_encoder || kind == ComponentKind::language_model;
  std::vector<std::string> names;
  for (const auto& [stem, extension] :
       {std::pair{plain ? "model" : "diffusion_pytorch_model", ".safetensors"},
        {plain ? "pytorch_model" : "diffusion_pytorch_model", ".bin"}}) {
    for (const std::string variant : variants) {
      names.push_back(concat(stem, variant, extension));
      names.push_back(concat(stem, extension, ".index", variant, ".json"));
      if (!variant.empty()) names.push_back(concat(stem, variant, extension, ".index.json"));
    }
  }
  return names;
}

std::set<std::string> shard_names(const fs::path& index) {
  const nlohmann::json listing = read_json(index);
  return blaming(index, [&] {
    std::set<std::string> names;
    for (const auto& name : listing.at("weight_map")) {
      const std::string shard = fs::path(name.get<std::string>()).filename().string();
      if (!has_weights_extension(shard))
        throw InputError("names a shard that is not weights. Download it again.");
      names.insert(shard);
    }
    return names;
  });
}

TensorTable read_weights(const fs::path& folder, ComponentKind kind) {
  const std::vector<std::string> names = weight_file_names(kind);
  const auto found = std::ranges::find_if(names, [&](const auto& name) { return fs::exists(folder / name); });
  if (found == names.end()) {
    throw InputError(folder.string(), ": has no ", replace_all(names.front(), ".fp16", ""),
                     ", nor the same as a .bin file. Download the model's weights.");
  }
  TensorFile whole;
  for (const std::string& shard :
       found->ends_with(".json") ? shard_names(folder / *found) : std::set{*found}) {
    TensorFile part = read_tensor_file(folder / shard);
    whole.tensors.merge(part.tensors);
    whole.metadata.merge(part.metadata);
  }
  return blaming(folder, [&] { return with_scales(std::move(whole)); });
}

}  // namespace halftune
