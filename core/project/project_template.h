#pragma once

#include <string>

#include "project/settings.h"

namespace halftune {

// A commented project file, to be saved in `folder`, that loads back to these settings. Advanced keys at
// their defaults are commented out. Paths inside or near `folder` are written relative to it, and relative
// ones are taken to be so already. Throws InputError for settings that would not load.
std::string project_text(const Settings& settings, const fs::path& folder, Medium medium = Medium::images);

}  // namespace halftune
