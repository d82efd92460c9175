#pragma once

#include "run/engine.h"

namespace halftune {

// Writes the result of one saved step, and returns its path.
fs::path export_step(const ExportRequest& request);

}  // namespace halftune
