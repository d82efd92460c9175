#pragma once

#include <QWidget>

#include "results/deletion.h"

namespace halftune {

struct StepOffer {
  StoredRun run;
  RunFiles files;
  std::int64_t best_step = 0;
};

// Lists the saved steps with their sizes. Only `step` is ticked or, if that is 0, all but the last, the best,
// the suggested and the starred.
void choose_steps_to_delete(QWidget* parent, const StepOffer& offer, std::int64_t step,
                            const std::function<void(const std::vector<std::int64_t>&)>& chosen);

}  // namespace halftune
