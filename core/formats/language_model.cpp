#include "formats/language_model.h"

#include <numeric>

#include "base/bounded_json.h"
#include "formats/model_layouts.h"
#include "formats/weight_files.h"

namespace halftune {
namespace {

fs::path transformers_folder(const fs::path& path) {
  const std::string name = path.filename().string();
  const bool is_part = name == "config.json" || name.starts_with("model.safetensors") ||
                       (name.starts_with("model-") && name.find("-of-") != std::string::npos) ||
                       name.starts_with("pytorch_model");
  std::error_code absent;
  return is_part && fs::is_regular_file(path, absent) ? fs::absolute(path).parent_path() : path;
}

void add_stop_ids(const nlohmann::json& config, std::vector<std::int64_t>& ids) {
  // One number iterates as a list of one.
  for (const auto& id : config.value("eos_token_id", nlohmann::json())) {
    if (id.is_number_integer()) ids.push_back(id);
  }
}

// Tied embeddings may be stored under either name, or both.
void keep_one_embedding(TensorTable& tensors) {
  if (auto head = tensors.extract("lm_head.weight")) {
    tensors.try_emplace("model.embed_tokens.weight", head.mapped());
  }
}

}  // namespace

std::int64_t LanguageModel::parameters() const {
  std::int64_t count = 0;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.bytes.empty()) continue;
    count += std::accumulate(tensor.shape.begin(), tensor.shape.end(), std::int64_t{1}, std::multiplies());
  }
  return count;
}

bool is_transformers_model(const fs::path& path) {
  const fs::path folder = transformers_folder(path);
  std::error_code absent;
  if (!fs::exists(folder / "config.json", absent) || fs::exists(folder / "model_index.json", absent)) {
    return false;
  }
  try {
    const nlohmann::json config = read_json(folder / "config.json");
    return config.contains("model_type") || config.contains("architectures");
  } catch (const InputError&) {
    // So that opening it tells what is wrong. A single file may be a checkpoint, and needs no configuration.
    return folder == path;
  }
}

LanguageModel open_language_model(const fs::path& path) {
  LanguageModel model{transformers_folder(path)};
  const fs::path file = model.folder / "config.json";
  const nlohmann::json config = read_json(file);
  if (const std::string kind = unsupported_architecture(config); !kind.empty()) {
    throw InputError(model.folder.string(), ": is ", kind,
                     ". A language model must be an unquantised Llama, ", "Mistral, Qwen 2 or Qwen 3.");
  }
  model.config = blaming(file, [&] { return read_language_config(config); });
  model.tensors = read_weights(model.folder, ComponentKind::language_model);
  std::erase_if(model.tensors,
                [](const auto& entry) { return entry.first.ends_with("rotary_emb.inv_freq"); });
  if (model.config.tied_embeddings) keep_one_embedding(model.tensors);
  add_stop_ids(config, model.stop_ids);
  add_stop_ids(json_if_present(model.folder / "generation_config.json"), model.stop_ids);
  return model;
}

}  // namespace halftune
