#pragma once

#include "run/engine.h"

namespace halftune {

// Writes the adapter of one saved step, and returns the file.
fs::path export_step(const ExportRequest& request);

}  // namespace halftune
