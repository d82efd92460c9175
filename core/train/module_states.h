#pragma once

#include "train/task.h"

namespace halftune {

// Grouped by the modules that the plan names.
std::vector<ModuleState> module_states(const Task& task, const PrecisionPlan& plan);

// Grouped by block, such as model.layers.0, or more finely where the plan is finer.
std::vector<ModuleState> block_states(const Task& task, const PrecisionPlan& plan);

}  // namespace halftune
