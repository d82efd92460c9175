#pragma once

#include "run/engine.h"
#include "train/team.h"

namespace halftune {

// Meets the other processes, if there are any, and does the work with them. c10d's threads outlive it, so
// a process of several must then end by _Exit.
FinishedEvent work_in_team(const TeamPlace& place, Channel& channel,
                           const std::function<FinishedEvent(Team&)>& work);

}  // namespace halftune
