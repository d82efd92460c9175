#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "run/events.h"

namespace halftune {

// What a run remembers beside the arithmetic of its steps.
struct Milestones {
  std::vector<RescueEvent> rescues;
  std::map<std::int64_t, double> validation_losses;  // by step
  std::set<std::int64_t> interim_steps;              // whose checkpoints were made by the clock

  // Of the lowest validation loss. Step 0 is only the baseline, and means none.
  std::int64_t best_step() const {
    const auto best =
        std::min_element(validation_losses.upper_bound(0), validation_losses.end(),
                         [](const auto& one, const auto& other) { return one.second < other.second; });
    return best == validation_losses.end() ? 0 : best->first;
  }
};

}  // namespace halftune
