#pragma once

#include "tasks/job.h"
#include "train/trainer.h"

namespace halftune {

// What the job's settings ask of the trainer. `plan` is the record's, with any rescues applied.
TrainerOptions trainer_options(const Job& job, const RunRecord& record, const RunPlan& plan,
                               const Adapter& adapter);

}  // namespace halftune
