#include "import/import.h"

#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/tensor_file.h"
#include "import/config_file.h"
#include "import/readers.h"
#include "import/report.h"
#include "project/paths.h"
#include "project/project.h"

namespace halftune {
namespace {

ConfigKind read_any(Draft& draft, const KeyScope& keys, bool is_json) {
  if (keys.has_any("model.path dataset.0.path")) {
    throw InputError("is a Halftune project already. Open it, or train it with halftune train.");
  }
  if (is_json && keys.has_any("training_method __version base_model_name")) {
    read_onetrainer(draft, keys);
    return ConfigKind::onetrainer;
  }
  if (!keys.under("config.process").keys().empty()) {
    read_ai_toolkit(draft, keys);
    return ConfigKind::ai_toolkit;
  }
  if (!keys.has_any("LoRA_type")) refuse_other_trainers(keys);
  if (is_dataset_file(keys)) {
    name_training_files(draft);
    const ConfigKind kind =
        is_musubi_dataset_file(keys) ? ConfigKind::musubi_dataset : ConfigKind::sd_scripts_dataset;
    draft.take_model({}, {});
    read_kohya_datasets(draft, keys, KeyScope(draft.ledger, ""), kind);
    for (const auto& [name, key] : keys.keys()) {
      if (!name.starts_with("datasets.") && !name.starts_with("general.")) {
        key.dropped("A dataset file cannot hold this. Move it to a training file, and import that.");
      }
    }
    return kind;
  }
  if (is_json && (keys.has_any("LoRA_type") || has_kohya_options(keys))) {
    read_kohya_gui(draft, keys);
    return ConfigKind::kohya_gui;
  }
  const KeyScope options = keys.without_tables();
  if (!has_kohya_options(options) && (is_json || !options.has_any("learning_rate"))) {
    throw InputError(
        "holds no settings that Halftune knows. Name a file of kohya's GUI, sd-scripts, musubi-tuner, ",
        "ai-toolkit or OneTrainer, or a LoRA.");
  }
  const ConfigKind kind =
      has_musubi_options(options) ? ConfigKind::musubi_training : ConfigKind::sd_scripts_training;
  read_sd_scripts(draft, options, kind);
  return kind;
}

}  // namespace

Import import_text(std::string_view text, const ImportRequest& request, const Locate& locate) {
  Draft draft(request, locate);
  KeyScope keys(draft.ledger, "");
  const bool is_json = is_json_object(text) || ascii_lower(request.config.extension().string()) == ".json";
  try {
    (is_json ? add_json_keys : add_toml_keys)(keys, "", text);
  } catch (const InputError&) {
    if (is_json) throw;
    const std::set<std::string> names = yaml_names(text);
    if (!names.contains("config") || !names.contains("process")) {
      refuse_other_trainers(names);
      const std::string extension = ascii_lower(request.config.extension().string());
      if (extension != ".yaml" && extension != ".yml") throw;
      throw InputError("is YAML, but no job of ai-toolkit's. Other trainers' settings are JSON or TOML.");
    }
    add_yaml_keys(keys, text);
  }
  return draft.finish(read_any(draft, keys, is_json));
}

Import import_lora(const TensorFile& file, const ImportRequest& request, const Locate& locate) {
  const FileIdentity identity = identify(file);
  if (identity.kind != FileKind::lora) {
    throw InputError("is ", identity.description,
                     ". Only the settings of a LoRA for a model that Halftune trains can be imported.");
  }
  // OneTrainer can store its whole config.
  if (const auto config = file.metadata.find("ot_config"); config != file.metadata.end()) {
    return import_text(config->second, request, locate);
  }
  Draft draft(request, locate);
  read_lora_metadata(draft, file);
  return draft.finish(ConfigKind::lora_metadata);
}

Import import_config(const ImportRequest& request) {
  ImportRequest whole = request;
  whole.config = normal_path(request.config);
  const Locate locate = [&](const std::string& named) { return locate_near(whole.config, named); };
  const bool is_lora = ascii_lower(whole.config.extension().string()) == ".safetensors";
  // Its errors name the file already.
  const TensorFile lora = is_lora ? read_safetensors(whole.config) : TensorFile();
  try {
    return is_lora ? import_lora(lora, whole, locate)
                   : import_text(read_config_text(whole.config), whole, locate);
  } catch (const InputError& error) {
    throw InputError(whole.config.string(), ": ", error.what());
  }
}

std::string suggested_folder_name(const Import& imported) {
  std::string name;
  for (const char letter : shown_text(imported.config.stem().string(), 80)) {
    const bool is_plain = letter == '.' || word_characters.find(letter) != std::string_view::npos ||
                          static_cast<unsigned char>(letter) > 0x7F;
    if (is_plain && (letter != '.' || !name.empty())) {
      name += letter;
    } else if (!name.empty() && name.back() != '-') {
      name += '-';
    }
  }
  name.erase(name.find_last_not_of("-.") + 1);
  return name.empty() ? "imported" : name;
}

Project write_imported_project(const Import& imported, const fs::path& folder) {
  const fs::path file = normal_path(folder) / project_file_name;
  std::error_code unknown;
  if (fs::exists(fs::symlink_status(file, unknown))) {
    throw InputError(file.string(),
                     ": already exists, and an import never replaces it. Name another folder.");
  }
  require_writable_folder(file.parent_path());
  const std::string text = imported_project_text(imported, file.parent_path());
  Project project = read_project(text, file);
  write_atomically(file, text);
  return project;
}

}  // namespace halftune
