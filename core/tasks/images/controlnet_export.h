#pragma once

#include "export/export_recipe.h"
#include "formats/diffusion_model.h"

namespace halftune {

ExportRecipe controlnet_recipe(const ControlNetConfig& config, const DiffusionModel& model);

// Throws InputError if an export could not be written there.
void require_free_for_controlnet(const fs::path& path);

// Writes a diffusers folder of the tensors controlnet.*, and reads it back. Throws RunError.
void export_controlnet(const NamedTensors& values, const ExportRecipe& recipe, const OutputSettings& output,
                       std::int64_t step, const fs::path& path);

}  // namespace halftune
