#pragma once

#include "formats/diffusion_model.h"

namespace halftune {

// A1111 takes an SD 1.x file to predict epsilon, unless a YAML file of the same name says otherwise. This
// writes that for a model file that needs it, and removes an earlier one that no longer holds. One that
// Halftune did not write is left alone. Throws RunError.
void update_ldm_yaml(const fs::path& model_file, const DiffusionModel& model);

}  // namespace halftune
