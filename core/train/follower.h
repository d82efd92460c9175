#pragma once

#include "train/run_plan.h"
#include "train/stepper.h"

namespace halftune {

// The life of every process but the first. It ends with the team, by TeamEnded.
[[noreturn]] void follow_orders(Team& team, Task& task, Stepper& stepper, RunPlan plan, Channel& channel);

}  // namespace halftune
