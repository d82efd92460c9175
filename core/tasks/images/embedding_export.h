#pragma once

#include "export/export_recipe.h"
#include "formats/diffusion_model.h"

namespace halftune {

ExportRecipe embedding_recipe(const std::string& token, const DiffusionModel& model);

// Writes each text encoder's clip_added_tokens into one file, and reads it back. Throws RunError.
void export_embedding(const NamedTensors& values, const ExportRecipe& recipe, const OutputSettings& output,
                      std::int64_t step, const fs::path& path);

}  // namespace halftune
