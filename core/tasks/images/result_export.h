#pragma once

#include "export/export_recipe.h"
#include "formats/diffusion_model.h"

namespace halftune {

// Writes what that task trained, for a run or from one of its checkpoints. Only a whole model asks for its
// base. Throws RunError.
void export_diffusion_result(TaskKind task, const NamedTensors& values, const ExportRecipe& recipe,
                             const std::function<DiffusionModel()>& base, const OutputSettings& output,
                             std::int64_t step, const fs::path& path);

}  // namespace halftune
