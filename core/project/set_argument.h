#pragma once

#include <string_view>

#include "project/settings.h"

namespace halftune {

// Applies one --set argument, "key=value". A path is relative to `folder`. Throws InputError.
void apply_set_argument(Settings& settings, std::string_view argument, const fs::path& folder);

}  // namespace halftune
