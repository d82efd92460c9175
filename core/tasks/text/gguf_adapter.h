#pragma once

#include "export/export_recipe.h"
#include "tasks/text/gguf_naming.h"

namespace halftune {

// Throws InputError for a module whose adapter llama.cpp would not apply.
void require_gguf_holds(const AdapterModules& modules);

// Writes the file and reads it back. Throws RunError.
void export_gguf_adapter(const AdapterModules& modules, const ExportRecipe& recipe,
                         const OutputSettings& output, const fs::path& path);

}  // namespace halftune
