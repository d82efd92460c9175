#pragma once

#include "ui/charts/chart.h"
#include "ui/state/run_log.h"

namespace halftune {

// They read the log whenever they are refreshed, and zoom together.
struct RunCharts {
  // `smoothing` gives the number of steps in a mean.
  RunCharts(const RunLog& log, const std::function<std::size_t()>& smoothing);
  std::vector<Chart*> all() const {
    return {loss,  likeness, validation,    margin,        wins,
            scale, memory,   gradient_norm, learning_rate, token_rate};
  }

  Chart* loss;
  Chart* likeness;
  Chart* validation;
  Chart* margin;
  Chart* wins;
  Chart* scale;
  Chart* memory;
  Chart* gradient_norm;
  Chart* learning_rate;
  Chart* token_rate;
};

}  // namespace halftune
