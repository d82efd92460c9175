#include "hub/needed_files.h"

#include <algorithm>
#include <span>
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

  NeededFiles choose(const WantedModel& model) && {
    const HubId& id = model.id;
    const ModelRole role = model.role;
    if (!id.file.empty()) {
      // It may state the prediction type. It comes first, so that it is there whenever the weights are.
      const std::string yaml = fs::path(id.file).replace_extension(".yaml").string();
      if (role == ModelRole::model && files_.has(yaml)) add(yaml);
      add(id.file);
    } else if (role == ModelRole::vision) {
      add_vision_model();
    } else if (role == ModelRole::lora) {
      add(files_.has(peft_config_name) && add(peft_config_name) ? peft_weights_name : diffusers_lora_name);
    } else if (role == ModelRole::vae) {
      add_component(files_.has("vae/config.json") ? "vae/" : "", ComponentKind::vae);
    } else if (role == ModelRole::text_encoder) {
      add_component(files_.has("text_encoder/config.json") ? "text_encoder/" : "",
                    ComponentKind::text_encoder);
    } else if (!files_.has(index_name()) && files_.has("config.json")) {
      add_language_model();
    } else {
      add_pipeline(model.replaced);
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

  const char* index_name() const {
    return !files_.has(pipeline_index_name) && files_.has(modular_index_name) ? modular_index_name
                                                                              : pipeline_index_name;
  }

  void add_pipeline(const std::set<ComponentKind>& replaced) {
    const std::string own_index = index_name();
    if (!add(own_index)) return;
    const nlohmann::json index = read_json(files_.fetch(own_index));
    // A part that is left out is [null, null]. A modular index may tell of one only in a third entry.
    const auto lists = [&](const std::string& part) {
      return index.contains(part) && index[part].is_array() && !index[part].empty() &&
             (index[part].front().is_string() || index[part].back().is_object());
    };
    const FamilySpec* family = supported_family(Medium::images, [&](const fs::path& name) {
      return name.has_parent_path() ? lists(name.parent_path()) : name == own_index;
    });
    if (family == nullptr) return;
    if (lists("scheduler")) add("scheduler/scheduler_config.json");
    for (const std::string part : {"tokenizer", "t5_tokenizer", "processor"}) {
      if (family->flow && lists(part)) add_those_present(tokenizer_file_names, part + "/");
    }
    for (const auto& [name, kind] : family->components) {
      const bool is_replaced = replaced.contains(kind) && (kind == ComponentKind::vae || family->flow);
      if (!is_replaced && (kind != ComponentKind::vae || lists(name))) add_component(name + "/", kind);
    }
  }

  // Call it before the weights are added, so that these are there whenever those are.
  void add_those_present(std::span<const char* const> names, const std::string& folder = "") {
    for (const char* name : names) {
      if (files_.has(folder + name)) add(folder + name);
    }
  }

  void add_language_model() {
    if (supported_family(Medium::text, [](const fs::path&) { return true; }) == nullptr) return;
    add_those_present(tokenizer_file_names);
    add_those_present(std::array{"generation_config.json", "README.md"});  // which states the licence
    // A merged model is to read images as this one does.
    if (read_json(files_.fetch("config.json")).contains("text_config"))
      add_those_present(processor_file_names);
    if (!files_.has("tokenizer.model") && !files_.has("tokenizer.json")) add("tokenizer.json");
    add_weights("", ComponentKind::language_model);
  }

  void add_vision_model() {
    if (!add("config.json")) return;
    add_those_present(processor_file_names);
    const nlohmann::json config = read_json(files_.fetch("config.json"));
    if (config.contains("text_config")) {
      add_those_present(tokenizer_file_names);
      add_those_present(std::array{"generation_config.json"});
    }
    if (config.contains("pretrained_cfg")) add_those_present(std::array{"selected_tags.csv"});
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

NeededFiles needed_files(const WantedModel& model, const RepositoryFiles& files) {
  return FileChooser(files).choose(model);
}

}  // namespace halftune
