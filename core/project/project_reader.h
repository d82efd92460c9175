#pragma once

#include "project/project.h"

namespace halftune {

inline constexpr std::size_t largest_project_file = 1U << 20U;

// As load_project, for a file that holds these bytes. `file` is absolute, and need not exist.
Project read_project(std::string_view bytes, const fs::path& file,
                     const std::vector<std::string>& overrides = {});

}  // namespace halftune
