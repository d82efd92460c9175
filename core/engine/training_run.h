#pragma once

#include "engine/run_opening.h"

namespace halftune {

// Starts or resumes the job's run.
FinishedEvent train_job(OpenRun run, const TrainRequest& request, ProcessGroup& group, Channel& channel);

}  // namespace halftune
