#pragma once

#include "export/export_recipe.h"
#include "formats/diffusion_model.h"

namespace halftune {

// Writes the whole model, with those values, by full path, in place of its own, and reads it back. It holds
// one tensor at a time. Throws RunError.
void export_tuned_model(const NamedTensors& values, const DiffusionModel& model, const OutputSettings& output,
                        std::int64_t step, const fs::path& path);

}  // namespace halftune
