#pragma once

#include <QString>

#include "run/engine.h"
#include "ui/common/text.h"

namespace halftune {

inline QString parameters_text(std::int64_t count) {
  const auto millions = static_cast<double>(count) / 1e6;
  if (millions < 1) return counted(count, "parameter");
  return (millions < 999.5 ? readable_number(millions) + 'M' : readable_number(millions / 1e3) + 'B') +
         " parameters";
}

// The family's title, and a resolution, a storage or a count of parameters.
inline QString model_text(const ModelSummary& model) {
  if (model.medium == Medium::text) return to_qt(model.title) + ", " + parameters_text(model.parameters);
  if (!model.parts.empty()) {
    const bool has_two = family_named(model.family).distilled_sampling && model.variant;
    return to_qt(concat(model.title, has_two ? ", " + name_of(*model.variant) : "", ", stored in ",
                        model.parts.front().storage));
  }
  return to_qt(concat(model.title, model.prediction == Prediction::v ? ", v-prediction, " : ", ",
                      model.resolution, " px"));
}

}  // namespace halftune
