#include "tasks/text/model_folder.h"

#include <ATen/ATen.h>

#include <iomanip>

#include "base/bounded_json.h"
#include "formats/public_names.h"
#include "tasks/text/text_export.h"

namespace halftune {
namespace {

constexpr std::int64_t shard_bytes = std::int64_t{2} << 30;
constexpr const char* head_name = "lm_head.weight";
constexpr const char* embeddings_name = "model.embed_tokens.weight";

std::string json_file_text(const nlohmann::json& json) { return json.dump(2) + "\n"; }

// Only a head that was tied has none, or else its embeddings.
std::string stored_name(const StoredLanguageModel& stored, const std::string& name) {
  if (const auto own = stored.stored_names.find(name); own != stored.stored_names.end()) return own->second;
  const std::string& norm = stored.stored_names.at("model.norm.weight");
  if (name != head_name) return replace_all(norm, ".norm.", ".embed_tokens.");
  return norm.starts_with("language_model.") ? "language_model." + name : name;
}

std::vector<PlannedTensors> plan_shards(const StoredLanguageModel& stored, const PlannedTensors& tensors) {
  std::vector<PlannedTensors> shards;
  for (std::int64_t room = 0; const auto& entry : tensors) {
    const std::int64_t bytes = planned_bytes({entry});
    if (bytes > room) {
      shards.emplace_back();
      room = shard_bytes;
    }
    shards.back().emplace(stored_name(stored, entry.first), entry.second);
    room -= bytes;
  }
  return shards;
}

void describe_weights(nlohmann::json& config, const LanguageConfig& model, const PlannedTensors& tensors) {
  // transformers rounds the weights to this as it loads them, and computes in it.
  Precision dtype = precision_of(tensors.at("model.layers.0.mlp.down_proj.weight").dtype);
  if (dtype == Precision::fp16 && model.outgrows_fp16) dtype = Precision::bf16;
  config["torch_dtype"] = spelled("float16", "bfloat16", "float32").at(static_cast<std::size_t>(dtype));
  if (config.contains("dtype")) config["dtype"] = config["torch_dtype"];
  config["tie_word_embeddings"] = !tensors.contains(head_name);
  config.erase("quantization_config");
}

// Those of the model's files that may be published, by name.
std::map<std::string, std::string> companion_files(const fs::path& source) {
  std::vector<std::string> names(tokenizer_file_names.begin(), tokenizer_file_names.end());
  names.insert(names.end(), processor_file_names.begin(), processor_file_names.end());
  names.insert(names.end(), {"generation_config.json", "LICENSE", "LICENSE.txt", "NOTICE"});
  std::map<std::string, std::string> files;
  for (const std::string& name : names) {
    if (!fs::is_regular_file(source / name)) continue;
    files[name] =
        name.ends_with("_config.json") ? public_config_text(source / name) : read_file(source / name);
  }
  return files;
}

std::map<std::string, std::string> description_of(const TextModel& model, const PlannedTensors& tensors) {
  const StoredLanguageModel& stored = model.stored;
  std::map<std::string, std::string> files = companion_files(stored.folder);
  const auto source_json = [&](const char* name) {
    return without_local_paths(json_if_present(stored.folder / name));
  };
  nlohmann::json config = source_json("config.json");
  describe_weights(config, stored.config, tensors);
  if (stored.multimodal) describe_weights(config["text_config"], stored.config, tensors);
  files["config.json"] = json_file_text(config);
  if (const auto chat_template = model.other_template()) {
    // Programs differ in where they look for it.
    files[chat_template_name] = *chat_template;
    std::erase_if(files, [](const auto& file) {
      return file.first == "chat_template.json" || file.first.starts_with("additional_chat_templates/");
    });
    nlohmann::json tokenizer = source_json("tokenizer_config.json");
    tokenizer["chat_template"] = *chat_template;
    files["tokenizer_config.json"] = json_file_text(tokenizer);
    if (nlohmann::json processor = source_json("processor_config.json");
        processor.contains("chat_template")) {
      processor.erase("chat_template");
      files["processor_config.json"] = json_file_text(processor);
    }
  }
  if (const auto end_of_turn = model.foreign_end_of_turn()) {
    std::set<std::int64_t> stops = model.stop_ids();
    stops.insert(*end_of_turn);
    nlohmann::json generation = source_json("generation_config.json");
    generation["eos_token_id"] = stops;
    files["generation_config.json"] = json_file_text(generation);
  }
  return files;
}

}  // namespace

PlannedTensors plan_language_model(const TextModel& model, std::optional<Precision> dtype,
                                   const std::function<bool(const std::string&)>& changes) {
  const StoredLanguageModel& stored = model.stored;
  // The weights of an fp8 model take the dtype of its other tensors, since a sum has no scale.
  const auto planned_weight = [&](const StoredTensor& weight, std::optional<Precision> own) {
    if (!own && weight.scale) own = precision_of(planned(stored.tensors.at(embeddings_name), {}).dtype);
    return planned(weight, own);
  };
  PlannedTensors tensors;
  for (const auto& [name, shape] : model.shapes)
    tensors[name] = planned_weight(stored.tensors.at(name), dtype);
  // An adapter changes a tied head and the embeddings each on its own, so the two then part.
  if (changes(head_name) || changes(embeddings_name))
    tensors.try_emplace(head_name, tensors.at(embeddings_name));
  TensorTable others = stored.passed_over;
  for (const std::string& name : model.unused) {
    if (stored.multimodal) others[name] = stored.tensors.at(name);
  }
  for (const auto& [name, other] : others) {
    PlannedTensor& tensor = tensors[name] = planned_weight(other, changes(name) ? dtype : std::nullopt);
    if (other.dtype.find('F') == std::string::npos) tensor.dtype = view_of(other).scalar_type();
    tensor.unread = !changes(name);  // Some are infinite bounds.
  }
  return tensors;
}

FolderPlan plan_model_folder(const TextModel& model, const PlannedTensors& tensors, const Metadata& metadata,
                             const std::string& remedy) {
  FolderPlan plan{.texts = description_of(model, tensors)};
  const std::vector<PlannedTensors> shards = plan_shards(model.stored, tensors);
  nlohmann::json index = {{"metadata", {{"total_size", planned_bytes(tensors)}}}};
  for (std::int64_t number = 0; const PlannedTensors& shard : shards) {
    const std::string file = shards.size() == 1 ? "model.safetensors"
                                                : concat(std::setfill('0'), "model-", std::setw(5), ++number,
                                                         "-of-", std::setw(5), shards.size(), ".safetensors");
    plan.writers[file] = [=](const fs::path& path) { write_planned(path, shard, metadata, remedy); };
    for (const auto& [name, tensor] : shard) index["weight_map"][name] = file;
  }
  if (shards.size() > 1) plan.texts["model.safetensors.index.json"] = json_file_text(index);
  return plan;
}

void export_tuned_text_model(const TextModel& model, const NamedTensors& values, const ExportRecipe& recipe,
                             const OutputSettings& output, std::int64_t step, const fs::path& path) {
  PlannedTensors tensors = plan_language_model(model, output.dtype);
  plan_tuned(tensors, values, output.dtype, path);
  Metadata metadata = chat_metadata(recipe);
  metadata.merge(result_metadata(output, step));
  write_export_folder(path, plan_model_folder(model, tensors, metadata, overflow_remedy));
}

}  // namespace halftune
