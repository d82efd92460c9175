#pragma once

#include "run/engine.h"

namespace halftune {

// Writes the model with the LoRAs added in: one file if its name ends in .safetensors, or else a diffusers
// folder.
void merge_diffusion_model(const MergeRequest& request, Channel& channel);

}  // namespace halftune
