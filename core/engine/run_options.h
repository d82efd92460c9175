#pragma once

#include "tasks/job.h"
#include "train/recovery.h"
#include "train/trainer.h"

namespace halftune {

// What the job's settings ask of the trainer. `plan` is the record's, with any rescues applied.
TrainerOptions trainer_options(const Job& job, const RunRecord& record, const RunPlan& plan,
                               const Adapter& adapter);

// How a run of that job meets a lack of memory. Each change of plan goes into the record. The job, the
// adapter and the record must outlive the result.
RecoveryOptions recovery_options(const Job& job, const Adapter& adapter, at::Device device,
                                 RunRecord& record);

}  // namespace halftune
