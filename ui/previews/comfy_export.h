#pragma once

#include "run/engine.h"

namespace halftune {

// Writes the step as one new file, into ComfyUI's folder for its task. `chosen` is any folder on the way down
// to that one, or to another of ComfyUI's models. Throws InputError or RunError.
fs::path export_to_comfy(const Engine& engine, ExportRequest request, const fs::path& chosen);

}  // namespace halftune
