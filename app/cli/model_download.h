#pragma once

#include "project/settings.h"

namespace halftune {

// Fetches the models that are named by id and not cached. Progress goes to stderr, so stdout keeps the
// answer.
void download_with_progress(const ModelSettings& settings);

}  // namespace halftune
