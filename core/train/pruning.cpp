#include "train/pruning.h"

#include <algorithm>

namespace halftune {

void prune_checkpoints(const OutputFolder& output, std::int64_t step, std::optional<std::int64_t> keep,
                       Milestones& milestones) {
  std::vector<std::int64_t> steps = output.checkpoint_steps();
  // A later one was given up by a rescue, and must not take a good one's place.
  std::erase_if(steps, [&](std::int64_t saved) { return saved > step; });
  std::ranges::reverse(steps);
  std::int64_t seen = 0;
  std::int64_t lasting = 0;
  for (const std::int64_t saved : steps) {
    std::error_code failure;
    const bool spare = milestones.interim_steps.contains(saved) ||
                       (++lasting > keep.value_or(INT64_MAX) && is_whole_export(output.step_export(saved)));
    if (++seen > 2 && spare && saved != milestones.best_step()) fs::remove(output.checkpoint(saved), failure);
  }
  std::erase_if(milestones.interim_steps, [&](std::int64_t saved) {
    std::error_code unknown;
    return !fs::exists(output.checkpoint(saved), unknown);
  });
}

}  // namespace halftune
