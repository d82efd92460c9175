#pragma once

#include "tasks/job.h"

namespace halftune {

// Starts or resumes the job's run.
FinishedEvent train_job(const Job& job, const TrainRequest& request, Channel& channel);

}  // namespace halftune
