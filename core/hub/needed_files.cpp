#include "hub/needed_files.h"

#include <algorithm>
#include <utility>

#include "base/bounded_json.h"
#include "base/model_files.h"
#include "families/family.h"
#include "formats/language_model.h"

namespace halftune {
namespace {

class FileChooser {
 public:
  explicit FileChooser(const RepositoryFiles& files) : files_(files) {}

  NeededFiles choose(const HubId& id, ModelRole role) && {
    if (!id.file.empty()) {
      // It may state the prediction type. It comes first, so that it is there whenever the weights are.
      const std::string yaml = fs::path(id.file).replace_extension(".yaml").string();
      if (role != ModelRole::vae && role != ModelRole::lora && files_.has(yaml)) add(yaml);
      add(id.file);
    } else if (role == ModelRole::lora) {
      add(files_.has(peft_config_name) && add(peft_config_name) ? peft_weights_name : diffusers_lora_name);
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
    if (needed_.missing.empty() && std::ranges::count(needed_.names, name) == 0)
      needed_.names.push_back(name);
    return needed_.missing.empty();
  }

  // Null if the model will be refused. The configuration that tells its family is needed either way.
  const FamilySpec* supported_family(Medium medium, const std::function<bool(const fs::path&)>& expects) {
    const ModelFiles files{.config = [&](const std::string& name) {
      return expects(name) && add(name) ? read_json(files_.fetch(name)) : nlohmann::json::object();
    }};
    const FamilySpec* family = find_family(files, medium);
    return family != nullptr && family->unsupported(files).empty() ? family : nullptr;
  }

  void add_pipeline(bool with_vae) {
    if (!add(pipeline_index_name)) return;
    const nlohmann::json index = read_json(files_.fetch(pipeline_index_name));
    // A part that is left out is [null, null].
    const auto lists = [&](const std::string& part) {
      return index.contains(part) && !index[part].empty() && index[part].front().is_string();
    };
    const FamilySpec* family = supported_family(Medium::images, [&](const fs::path& name) {
      return !name.has_parent_path() || lists(name.parent_path());
    });
    if (family == nullptr) return;
    if (lists("scheduler")) add("scheduler/scheduler_config.json");
    for (const auto& [name, kind] : family->components) {
      if (kind != ComponentKind::vae || (with_vae && lists(name))) add_component(name + "/", kind);
    }
  }

  void add_language_model() {
    if (supported_family(Medium::text, [](const fs::path&) { return true; }) == nullptr) return;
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
