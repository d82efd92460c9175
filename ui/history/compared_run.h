#pragma once

#include <QString>

#include "ui/state/run_log.h"

namespace halftune {

constexpr std::size_t most_compared_runs = 12;

// As much of a run as a comparison shows.
struct ComparedRun {
  std::int64_t id = 0;
  QString title;
  Metrics metrics;
  Validations validations;
  std::vector<PreviewEvent> previews;  // its newest
};

}  // namespace halftune
