#pragma once

#include <QString>

#include "formats/diffusion_model.h"
#include "run/engine.h"
#include "ui/common/text.h"

namespace halftune {

inline QString parameters_text(std::int64_t count) {
  const auto millions = static_cast<double>(count) / 1e6;
  if (millions < 1) return counted(count, "parameter");
  return (millions < 999.5 ? readable_number(millions) + 'M' : readable_number(millions / 1e3) + 'B') +
         " parameters";
}

// "LoRA", "ControlNet", "embedding" or "model"
inline QString result_text(TaskKind task) { return to_qt(std::string(result_noun(task))); }

// "SDXL, 1024 px" or "Llama, 135M parameters"
inline QString model_text(const ModelSummary& model) {
  if (medium_of(model.family) == Medium::text)
    return to_qt(family_title(model.family)) + ", " + parameters_text(model.parameters);
  return to_qt(concat(family_title(model.family),
                      model.prediction == Prediction::v ? ", v-prediction, " : ", ", model.resolution,
                      " px"));
}

}  // namespace halftune
