#pragma once

#include <span>

#include "run/events.h"

namespace halftune {

// It scores previews, and finds images that look alike.
constexpr const char* likeness_model = "facebook/dinov2-small";
constexpr std::int64_t likeness_model_bytes = 88'249'960;

// The scores of one step's previews together.
struct StepScore {
  std::int64_t previews = 0;
  double likeness = 0;  // their mean
  std::int64_t copies = 0;

  void add(const PreviewScore& score) {
    likeness += (score.likeness - likeness) / static_cast<double>(++previews);
    copies += score.copy ? 1 : 0;
  }
};

// Of those that have a score.
StepScore step_score(std::span<const PreviewEvent> previews);

// "0.62"
std::string likeness_text(double likeness);

// "likeness 0.91, nearly a copy of 03.jpg"
std::string score_text(const PreviewScore& score);

}  // namespace halftune
