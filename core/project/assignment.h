#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "project/schema.h"
#include "project/settings.h"
#include "project/toml_tree.h"

namespace halftune {

// Checks a TOML value and stores it under a key. A path is resolved against `folder`. Throws InputError.
void assign_toml(Settings& settings, const Setting& setting, std::size_t dataset, const TomlNode& node,
                 const fs::path& folder);

// The TOML that assign_toml() reads back as this value. Throws InputError.
std::string written_value(const Setting& setting, const SettingValue& value, const fs::path& folder);

// Applies one --set argument, "key=value". A path is relative to `folder`. Throws InputError.
void apply_set_argument(Settings& settings, std::string_view argument, const fs::path& folder);

// Errors for names that the schema lacks. They offer the nearest name, or list the names when none is near.

// `table` is empty for a key at the top of the file.
InputError unknown_key(const std::string& table, const std::string& name);
InputError unknown_table(const std::string& table);

}  // namespace halftune
