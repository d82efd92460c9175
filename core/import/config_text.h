#pragma once

#include <string>
#include <string_view>

#include "import/ledger.h"

// JSON and TOML, as keys such as "datasets.0.subsets.1.image_dir". All throw InputError.
namespace halftune {

// In any encoding that editors save.
std::string read_config_text(const fs::path& file);

bool is_json_object(std::string_view text);

// `name` is the table that the keys go into, and may be empty.
void add_json_keys(KeyScope& scope, const std::string& name, std::string_view text);
void add_toml_keys(KeyScope& scope, const std::string& name, std::string_view text);

// From a file that the config names, by its extension. Errors name that file.
void add_file_keys(KeyScope& scope, const std::string& name, const fs::path& file);

}  // namespace halftune
