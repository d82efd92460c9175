#pragma once

#include "tasks/job.h"
#include "train/team.h"

namespace halftune {

// Starts or resumes the job's run.
FinishedEvent train_job(const Job& job, const TrainRequest& request, Team& team, Channel& channel);

}  // namespace halftune
