#pragma once

#include <string>
#include <vector>

#include "project/settings.h"

namespace halftune {

inline constexpr const char* project_file_name = "project.toml";

struct Project {
  fs::path file;  // absolute
  Settings settings;
};

// `path` is the TOML file, or a folder that holds project.toml. `overrides` are --set arguments, "key=value".
// The settings come back valid and with absolute paths, which need not exist. Throws InputError.
Project load_project(const fs::path& path, const std::vector<std::string>& overrides = {});

}  // namespace halftune
