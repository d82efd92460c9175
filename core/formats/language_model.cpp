#include "formats/language_model.h"

#include <algorithm>
#include <numeric>

#include "base/bounded_json.h"
#include "formats/byte_reader.h"
#include "formats/decoder_names.h"
#include "formats/language_config_file.h"
#include "formats/model_layout.h"
#include "formats/tensor_file.h"

namespace halftune {
namespace {

void add_stop_ids(const nlohmann::json& config, std::vector<std::int64_t>& ids) {
  // One number iterates as a list of one.
  for (const auto& id : config.value("eos_token_id", nlohmann::json())) {
    if (id.is_number_integer()) ids.push_back(id);
  }
}

// A part at a time, since each may be gigabytes.
bool hold_same_values(const StoredTensor& one, const StoredTensor& other) {
  if (one.shape != other.shape || is_encoded(one) || is_encoded(other)) return false;
  if (one.bytes.data() == other.bytes.data() && one.dtype == other.dtype) return true;
  const std::size_t count =
      std::accumulate(one.shape.begin(), one.shape.end(), std::size_t{1}, std::multiplies());
  constexpr std::size_t part_size = 1U << 20U;
  for (std::size_t first = 0; first < count; first += part_size) {
    std::array parts = {one, other};
    for (StoredTensor& part : parts) {
      const std::size_t width = part.bytes.size() / count;
      part.bytes = part.bytes.subspan(first * width, std::min(part_size, count - first) * width);
    }
    const bool same = one.dtype == other.dtype ? as_text(parts[0].bytes) == as_text(parts[1].bytes)
                                               : parts[0].values() == parts[1].values();
    evict({{"one", parts[0]}, {"other", parts[1]}});
    if (!same) return false;
  }
  return true;
}

// Tied embeddings may be stored under either name, or both. If the two differ, the configuration is out of
// date.
void settle_tied_embeddings(StoredLanguageModel& model) {
  const auto head = model.tensors.find("lm_head.weight");
  if (head == model.tensors.end()) return;
  const auto [embeddings, is_head] = model.tensors.try_emplace("model.embed_tokens.weight", head->second);
  model.config.tied_embeddings = is_head || hold_same_values(embeddings->second, head->second);
  model.head_overrules_config = !model.config.tied_embeddings;
  if (model.config.tied_embeddings) model.tensors.erase(head);
}

void sort_tensors(const TensorTable& stored, bool is_quantised, StoredLanguageModel& model) {
  for (const auto& [name, tensor] : stored) {
    if (name.ends_with("rotary_emb.inv_freq")) continue;
    if (is_quantised && tensor.dtype.starts_with("F8") && !tensor.scale)
      throw InputError("the scale of ", name, " is missing. Download the model again.");
    const std::string plain = plain_name(name);
    if (const auto [entry, is_new] = model.stored_names.emplace(plain, name); !is_new) {
      throw InputError("holds one tensor twice, as ", entry->second, " and as ", name,
                       ". Download the model again, into an empty folder.");
    }
    (is_passed_over(plain, model.config) ? model.passed_over : model.tensors)[plain] = tensor;
  }
}

}  // namespace

fs::path transformers_folder(const fs::path& path) {
  const std::string name = path.filename().string();
  const bool is_part = name == "config.json" || name.starts_with("model.safetensors") ||
                       (name.starts_with("model-") && name.find("-of-") != std::string::npos) ||
                       name.starts_with("pytorch_model");
  std::error_code absent;
  return is_part && fs::is_regular_file(path, absent) ? fs::absolute(path).parent_path() : path;
}

std::int64_t StoredLanguageModel::parameters() const {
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

StoredLanguageModel open_language_model(const fs::path& folder, const DecoderTraits& traits) {
  StoredLanguageModel model{folder};
  const fs::path file = folder / "config.json";
  const nlohmann::json config = read_json(file);
  model.config = blaming(file, [&] { return read_language_config(config, traits); });
  model.warnings = blaming(file, [&] { return review_language_config(file, config, traits); });
  model.multimodal = &text_config_of(config) != &config;
  const TensorTable stored = read_weights(folder, ComponentKind::language_model);
  const bool is_quantised = config.value("quantization_config", nlohmann::json()).is_object();
  blaming(folder, [&] { sort_tensors(stored, is_quantised, model); });
  if (model.config.tied_embeddings) blaming(model.folder, [&] { settle_tied_embeddings(model); });
  add_stop_ids(config, model.stop_ids);
  if (model.multimodal) add_stop_ids(text_config_of(config), model.stop_ids);
  add_stop_ids(json_if_present(model.folder / "generation_config.json"), model.stop_ids);
  return model;
}

}  // namespace halftune
