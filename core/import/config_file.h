#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "import/ledger.h"

// JSON, TOML and YAML, as keys such as "datasets.0.subsets.1.image_dir". All throw InputError.
namespace halftune {

// In any encoding that editors save.
std::string read_config_text(const fs::path& file);

bool is_json_object(std::string_view text);

// `name` is the table that the keys go into, and may be empty.
void add_json_keys(KeyScope& scope, const std::string& name, std::string_view text);
void add_toml_keys(KeyScope& scope, const std::string& name, std::string_view text);
void add_yaml_keys(KeyScope& scope, std::string_view text);

// From a file that the config names, by its extension. Errors name that file.
void add_file_keys(KeyScope& scope, const std::string& name, const fs::path& file);

bool has_drive_letter(std::string_view text);

// "org/name". To other trainers, "models/sd/x.safetensors" is a path.
bool is_model_id(std::string_view text);

// From an id, or from the address of a model on Hugging Face.
std::optional<std::string> named_hub_id(const std::string& text);

// A relative path starts at the trainer's own folder, which the config does not name but usually lies in.
// `named` has forward slashes.
std::optional<fs::path> locate_near(const fs::path& config, const std::string& named);

}  // namespace halftune
