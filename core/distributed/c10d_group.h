#pragma once

#include "run/engine.h"
#include "train/process_group.h"

namespace halftune {

// Meets the other processes, if there are any, and does the work with them. c10d's threads outlive it, so
// a process of several must then end by exit_at_once.
FinishedEvent work_in_group(const RankInfo& place, Channel& channel,
                            const std::function<FinishedEvent(ProcessGroup&)>& work);

}  // namespace halftune
