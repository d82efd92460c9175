#pragma once

#include "project/schema.h"
#include "project/toml_tree.h"

namespace halftune {

// Checks a TOML value and stores it under a key. A path is resolved against `folder`. Throws InputError.
void assign_toml(Settings& settings, const Setting& setting, std::size_t dataset, const TomlNode& node,
                 const fs::path& folder);

// The TOML that assign_toml() reads back as this value. Throws InputError.
std::string written_value(const Setting& setting, const SettingValue& value, const fs::path& folder);

}  // namespace halftune
