#pragma once

#include <functional>
#include <map>

#include "run/likeness.h"

namespace halftune {

// By step. Step 0 is the model before training.
struct Evidence {
  const std::map<std::int64_t, StepScore>& scores;
  const std::map<std::int64_t, double>& validation_losses;
  std::function<std::string(std::int64_t)> export_of;  // empty: that step has none
};

// Of the exported steps that have learned the subject, those that copy least, and of those the most alike.
// The validation loss settles a tie, and decides alone where likeness is unknown or has not risen. Its step
// is 0 if there is nothing to go by.
Suggestion suggest_step(const Evidence& evidence);

}  // namespace halftune
