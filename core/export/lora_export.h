#pragma once

#include "export/export_recipe.h"

namespace halftune {

// Writes the file and reads it back. Throws RunError.
void export_lora(const AdapterModules& modules, const ExportRecipe& recipe, const OutputSettings& output,
                 std::int64_t step, const fs::path& path);

}  // namespace halftune
