#pragma once

#include "export/export_recipe.h"
#include "tasks/text/text_model.h"

namespace halftune {

// What a recipe's metadata must say of the model, so that a checkpoint can be exported as GGUF without it.
Metadata gguf_recipe(const TextModel& model);

// Writes the file and reads it back. Throws RunError.
void export_gguf_adapter(const AdapterModules& modules, const ExportRecipe& recipe,
                         const OutputSettings& output, const fs::path& path);

}  // namespace halftune
