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

  // An adapter changes a tied head and the embeddings each on its own, so the two then part.
  PlannedTensors plan(std::optional<Precision> dtype) const {
    PlannedTensors tensors;
    for (const auto& [name, shape] : model_.shapes)
      tensors[name] = planned(model_.stored.tensors.at(name), dtype);
    if (merge_.changes(head_name) || merge_.changes(embeddings_name))
      tensors.try_emplace(head_name, tensors.at(embeddings_name));
    return tensors;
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
      shards.back().insert(entry);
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

  // The configuration, the tokenizer and the template.
  void write_description(const fs::path& folder) const {
    const fs::path& source = model_.stored.folder;
    std::vector<std::string> names(tokenizer_file_names.begin(), tokenizer_file_names.end());
    names.insert(names.end(), {"generation_config.json", "LICENSE", "LICENSE.txt", "NOTICE"});
    for (const std::string& name : names) {
      if (fs::is_regular_file(source / name)) copy_for_publishing(source / name, folder / name);
    }
    nlohmann::json config = without_local_paths(read_json(source / "config.json"));
    // transformers rounds the weights to this as it loads them.
    const Precision dtype = precision_of(tensors_.at("model.layers.0.self_attn.q_proj.weight").dtype);
    config["torch_dtype"] = spelled("float16", "bfloat16", "float32").at(static_cast<std::size_t>(dtype));
    if (config.contains("dtype")) config["dtype"] = config["torch_dtype"];
    config["tie_word_embeddings"] = !tensors_.contains(head_name);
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
  }

  const MergeRequest& request_;
  const TextModel& model_;
  Merge& merge_;
  PlannedTensors tensors_;
};

}  // namespace

void write_merged_folder(const MergeRequest& request, const TextModel& model, Merge& merge) {
  FolderWriter(request, model, merge).write();
}

}  // namespace halftune
