#pragma once

#include "formats/diffusion_model.h"

namespace halftune {

// Runs the UNet on noise, on the CPU. Unset if it does not denoise at all, as with random weights.
std::optional<Prediction> measure_prediction(const DiffusionModel& model);

}  // namespace halftune
