#pragma once

#include <QString>

#include "formats/diffusion_model.h"
#include "run/engine.h"
#include "ui/common/text.h"

namespace halftune {

// "SDXL, 1024 px"
inline QString model_text(const ModelSummary& model) {
  return to_qt(concat(family_title(model.family),
                      model.prediction == Prediction::v ? ", v-prediction, " : ", ", model.resolution,
                      " px"));
}

}  // namespace halftune
