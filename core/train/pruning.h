#pragma once

#include <optional>

#include "run/output_folder.h"
#include "train/milestones.h"

namespace halftune {

// Deletes old checkpoints, once that of `step` is saved: interim ones, and others beyond the last `keep`. The
// newest two and the best step's always stay, as do all exports.
void prune_checkpoints(const OutputFolder& output, std::int64_t step, std::optional<std::int64_t> keep,
                       Milestones& milestones);

}  // namespace halftune
