#include "run/likeness.h"

#include <iomanip>

#include "base/files.h"
#include "base/strings.h"

namespace halftune {

StepScore step_score(std::span<const PreviewEvent> previews) {
  StepScore all;
  for (const PreviewEvent& preview : previews) {
    if (preview.score) all.add(*preview.score);
  }
  return all;
}

std::string likeness_text(double likeness) { return concat(std::fixed, std::setprecision(2), likeness); }

std::string score_text(const PreviewScore& score) {
  return concat("likeness ", likeness_text(score.likeness),
                score.copy ? ", nearly a copy of " + fs::path(score.nearest).filename().string() : "");
}

}  // namespace halftune
