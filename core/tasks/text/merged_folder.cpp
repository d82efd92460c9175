#include <ATen/ATen.h>

#include <iomanip>

#include "base/bounded_json.h"
#include "formats/public_names.h"
#include "tasks/text/merge.h"

namespace halftune {
namespace {

constexpr std::int64_t shard_bytes = std::int64_t{2} << 30;
constexpr const char* head_name = "lm_head.weight";
constexpr const char* embeddings_name = "model.embed_tokens.weight";

class FolderWriter {
 public:
  FolderWriter(const MergeRequest& request, const TextModel& model, Merge& merge)
      : request_(request),
        model_(model),
        stored_(model.stored),
        merge_(merge),
        tensors_(
            merge.applied_to(plan(request.dtype ? request.dtype : merge.dtype_that_keeps_update(plan({}))))) {
  }

  void write() {
    require_disk_room(request_.out, planned_bytes(tensors_));
    write_folder_atomically(request_.out, [&](const fs::path& folder) {
      write_description(folder);
      write_weights(folder);
    });
    merge_.warn_of_rounding();
  }

 private:
  static void write_json(const fs::path& path, const nlohmann::json& json) {
    write_atomically(path, json.dump(2) + "\n");
  }

  // The weights of an fp8 model take the dtype of its other tensors, since a sum has no scale.
  PlannedTensor planned_weight(const StoredTensor& weight, std::optional<Precision> dtype) const {
    if (!dtype && weight.scale) dtype = precision_of(planned(stored_.tensors.at(embeddings_name), {}).dtype);
    return planned(weight, dtype);
  }

  // By plain names. An adapter changes a tied head and the embeddings each on its own, so the two then part.
  PlannedTensors plan(std::optional<Precision> dtype) const {
    PlannedTensors tensors;
    for (const auto& [name, shape] : model_.shapes)
      tensors[name] = planned_weight(stored_.tensors.at(name), dtype);
    if (merge_.changes(head_name) || merge_.changes(embeddings_name))
      tensors.try_emplace(head_name, tensors.at(embeddings_name));
    TensorTable others = stored_.passed_over;
    for (const std::string& name : model_.unused) {
      if (stored_.multimodal) others[name] = stored_.tensors.at(name);
    }
    for (const auto& [name, other] : others) {
      const bool changes = merge_.changes(name);
      PlannedTensor& tensor = tensors[name] = planned_weight(other, changes ? dtype : std::nullopt);
      if (other.dtype.find('F') == std::string::npos) tensor.dtype = view_of(other).scalar_type();
      tensor.unread = !changes;  // Some are infinite bounds.
    }
    return tensors;
  }

  // Only a head that was tied has none, or else its embeddings.
  std::string stored_name(const std::string& name) const {
    if (const auto own = stored_.stored_names.find(name); own != stored_.stored_names.end())
      return own->second;
    const std::string& norm = stored_.stored_names.at("model.norm.weight");
    if (name != head_name) return replace_all(norm, ".norm.", ".embed_tokens.");
    return norm.starts_with("language_model.") ? "language_model." + name : name;
  }

  static void copy_for_publishing(const fs::path& from, const fs::path& to) {
    write_atomically(to, read_file(from));
    if (!from.filename().string().ends_with("_config.json")) return;
    const nlohmann::json config = read_json(from);
    if (const nlohmann::json kept = without_local_paths(config); kept != config) write_json(to, kept);
  }

  std::vector<PlannedTensors> plan_shards() const {
    std::vector<PlannedTensors> shards;
    for (std::int64_t room = 0; const auto& entry : tensors_) {
      const std::int64_t bytes = planned_bytes({entry});
      if (bytes > room) {
        shards.emplace_back();
        room = shard_bytes;
      }
      shards.back().emplace(stored_name(entry.first), entry.second);
      room -= bytes;
    }
    return shards;
  }

  void write_weights(const fs::path& folder) const {
    const std::vector<PlannedTensors> shards = plan_shards();
    nlohmann::json index = {{"metadata", {{"total_size", planned_bytes(tensors_)}}}};
    for (std::int64_t number = 0; const PlannedTensors& shard : shards) {
      const std::string file = shards.size() == 1
                                   ? "model.safetensors"
                                   : concat(std::setfill('0'), "model-", std::setw(5), ++number, "-of-",
                                            std::setw(5), shards.size(), ".safetensors");
      write_planned(folder / file, shard, {}, merge_remedy);
      for (const auto& [name, tensor] : shard) index["weight_map"][name] = file;
    }
    if (shards.size() > 1) write_json(folder / "model.safetensors.index.json", index);
  }

  void describe_weights(nlohmann::json& config) const {
    // transformers rounds the weights to this as it loads them.
    const Precision dtype = precision_of(tensors_.at("model.layers.0.mlp.down_proj.weight").dtype);
    config["torch_dtype"] = spelled("float16", "bfloat16", "float32").at(static_cast<std::size_t>(dtype));
    if (config.contains("dtype")) config["dtype"] = config["torch_dtype"];
    config["tie_word_embeddings"] = !tensors_.contains(head_name);
    config.erase("quantization_config");
  }

  // The configuration, the tokenizer and the template.
  void write_description(const fs::path& folder) const {
    const fs::path& source = stored_.folder;
    std::vector<std::string> names(tokenizer_file_names.begin(), tokenizer_file_names.end());
    names.insert(names.end(), processor_file_names.begin(), processor_file_names.end());
    names.insert(names.end(), {"generation_config.json", "LICENSE", "LICENSE.txt", "NOTICE"});
    for (const std::string& name : names) {
      if (fs::is_regular_file(source / name)) copy_for_publishing(source / name, folder / name);
    }
    nlohmann::json config = without_local_paths(read_json(source / "config.json"));
    describe_weights(config);
    if (stored_.multimodal) describe_weights(config["text_config"]);
    write_json(folder / "config.json", config);
    if (const auto chat_template = model_.other_template()) write_template(*chat_template, folder);
    if (const auto end_of_turn = model_.foreign_end_of_turn()) {
      std::set<std::int64_t> stops = model_.stop_ids();
      stops.insert(*end_of_turn);
      nlohmann::json generation = json_if_present(folder / "generation_config.json");
      generation["eos_token_id"] = stops;
      write_json(folder / "generation_config.json", generation);
    }
  }

  // Programs differ in where they look for it.
  static void write_template(const std::string& source, const fs::path& folder) {
    write_atomically(folder / chat_template_name, source);
    fs::remove(folder / "chat_template.json");
    fs::remove_all(folder / "additional_chat_templates");
    nlohmann::json tokenizer = json_if_present(folder / "tokenizer_config.json");
    tokenizer["chat_template"] = source;
    write_json(folder / "tokenizer_config.json", tokenizer);
    nlohmann::json processor = json_if_present(folder / "processor_config.json");
    if (processor.contains("chat_template")) {
      processor.erase("chat_template");
      write_json(folder / "processor_config.json", processor);
    }
  }

  const MergeRequest& request_;
  const TextModel& model_;
  const StoredLanguageModel& stored_;
  Merge& merge_;
  PlannedTensors tensors_;
};

}  // namespace

void write_merged_folder(const MergeRequest& request, const TextModel& model, Merge& merge) {
  FolderWriter(request, model, merge).write();
}

}  // namespace halftune
