#pragma once

#include "base/files.h"

namespace halftune {

// Makes a project in the new folder with the same settings and comments, and with no results. Both then read
// the same model and datasets. Returns its file. Throws InputError or RunError, and then has made nothing.
fs::path duplicate_project(const fs::path& original, const fs::path& folder);

}  // namespace halftune
