#pragma once

#include "ui/charts/chart.h"
#include "ui/state/run_log.h"

namespace halftune {

// They read the log whenever they are refreshed, and zoom together.
struct RunCharts {
  explicit RunCharts(const RunLog& log);
  std::vector<Chart*> all() const {
    return {loss, validation, margin, wins, token_rate, scale, gradient_norm, learning_rate, memory};
  }

  Chart* loss;
  Chart* validation;
  Chart* margin;
  Chart* wins;
  Chart* token_rate;
  Chart* scale;
  Chart* gradient_norm;
  Chart* learning_rate;
  Chart* memory;
};

}  // namespace halftune
