#include "hub/needed_files.h"

#include <algorithm>
#include <utility>

#include "base/bounded_json.h"
#include "formats/language_model.h"
#include "formats/model_layouts.h"
#include "formats/weight_files.h"

namespace halftune {
namespace {

class FileChooser {
 public:
  explicit FileChooser(const RepositoryFiles& files) : files_(files) {}

  NeededFiles choose(const HubId& id, ModelRole role) && {
    if (!id.file.empty()) {
      // It may state the prediction type. It comes first, so that it is there whenever the weights are.
      const std::string yaml = fs::path(id.file).replace_extension(".yaml").string();
      if (role != ModelRole::vae && files_.has(yaml)) add(yaml);
      add(id.file);
    } else if (role == ModelRole::vae) {
      add_component(files_.has("vae/config.json") ? "vae/" : "", ComponentKind::vae);
    } else if (!files_.has("model_index.json") && files_.has("config.json")) {
      add_language_model();
    } else {
      add_pipeline(role == ModelRole::model);
    }
    return std::move(needed_);
  }

 private:
  bool add(const std::string& name) {
    if (needed_.missing.empty() && !files_.has(name)) needed_.missing = name;
    if (needed_.missing.empty()) needed_.names.push_back(name);
    return needed_.missing.empty();
  }

  void add_pipeline(bool with_vae) {
    if (!add("model_index.json")) return;
    const nlohmann::json index = read_json(files_.fetch("model_index.json"));
    // A part that is left out is [null, null].
    const auto lists = [&](const char* part) {
      return index.contains(part) && !index[part].empty() && index[part].front().is_string();
    };
    if (!lists("unet") || !add("unet/config.json")) return;
    const fs::path config = files_.fetch("unet/config.json");
    if (!unsupported_unet_config(config, read_json(config)).empty()) return;
    if (lists("scheduler")) add("scheduler/scheduler_config.json");
    add_weights("unet/", ComponentKind::unet);
    if (with_vae && lists("vae")) add_component("vae/", ComponentKind::vae);
    add_component("text_encoder/", ComponentKind::text_encoder);
    if (lists("text_encoder_2")) add_component("text_encoder_2/", ComponentKind::text_encoder);
  }

  void add_language_model() {
    add("config.json");
    if (!unsupported_architecture(read_json(files_.fetch("config.json"))).empty()) return;
    // They come first, so that they are there whenever the weights are.
    for (const char* name : tokenizer_file_names) {
      if (files_.has(name)) add(name);
    }
    if (files_.has("generation_config.json")) add("generation_config.json");
    if (!files_.has("tokenizer.model") && !files_.has("tokenizer.json")) add("tokenizer.json");
    add_weights("", ComponentKind::language_model);
  }

  void add_component(const std::string& folder, ComponentKind kind) {
    add(folder + "config.json");
    add_weights(folder, kind);
  }

  // A variant that another tool has fetched saves gigabytes over a better one.
  void add_weights(const std::string& folder, ComponentKind kind) {
    if (!needed_.missing.empty()) return;
    std::vector<std::string> names = weight_file_names(kind);
    for (std::string& name : names) name.insert(0, folder);
    auto chosen = std::ranges::find_if(names, files_.is_cached);
    if (chosen == names.end()) chosen = std::ranges::find_if(names, files_.has);
    if (!add(chosen == names.end() ? replace_all(names.front(), ".fp16", "") : *chosen)) return;
    if (!needed_.names.back().ends_with(".json")) return;
    for (const std::string& shard : shard_names(files_.fetch(needed_.names.back()))) add(folder + shard);
  }

  const RepositoryFiles& files_;
  NeededFiles needed_;
};

}  // namespace

NeededFiles needed_files(const HubId& id, ModelRole role, const RepositoryFiles& files) {
  return FileChooser(files).choose(id, role);
}

}  // namespace halftune
