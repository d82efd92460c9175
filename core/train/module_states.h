#pragma once

#include "train/task.h"

namespace halftune {

// What the task's live tensors really are, grouped as the plan groups them.
std::vector<ModuleState> module_states(const Task& task, const PrecisionPlan& plan);

}  // namespace halftune
