#pragma once

#include "train/recovery.h"
#include "train/stepper.h"

namespace halftune {

// The life of every process but the first. It ends with the team, by ProcessGroupEnded.
[[noreturn]] void follow_orders(ProcessGroup& group, Stepper& stepper, LivePlan& plan, Channel& channel);

}  // namespace halftune
