#pragma once

#include "app/cli/commands.h"

namespace halftune {

constexpr int most_local_processes = 64;

// From the arguments, or else from the variables that torchrun sets. Throws InputError.
RankInfo rank_info(const TrainArguments& arguments);

// Whether this process is the first of a team, and has yet to start the others.
inline bool must_start_others(const RankInfo& place) {
  return place.size > 1 && place.meeting_file.empty() && place.host.empty();
}

}  // namespace halftune
