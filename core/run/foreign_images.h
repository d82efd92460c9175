#pragma once

#include "project/settings.h"

namespace halftune {

// Whether an image below a dataset's folder is none of its own: a run's preview, or one of a class folder
// that lies inside the subject's.
bool is_foreign_image(const fs::path& image, const fs::path& folder, const Settings& settings);

}  // namespace halftune
