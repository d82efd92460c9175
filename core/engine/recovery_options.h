#pragma once

#include "tasks/job.h"
#include "train/recovery.h"

namespace halftune {

// How a run of that job meets a lack of memory. Each change of plan goes into the record. The job, the
// adapter and the record must outlive the result.
RecoveryOptions recovery_options(const Job& job, const Adapter& adapter, at::Device device,
                                 RunRecord& record);

}  // namespace halftune
