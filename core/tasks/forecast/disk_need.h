#pragma once

#include "tasks/job.h"

namespace halftune {

// Of a safetensors file that holds the tensors in that precision.
std::int64_t file_bytes(const NamedTensors& tensors, Precision precision);

// An upper estimate, for a run from the beginning.
DiskNeed disk_need(const Job& job, const RunPlan& plan, const Adapter& adapter);

// Set if the run's output may not fit.
std::optional<std::string> disk_warning(const DiskNeed& need, const fs::path& output_folder);

}  // namespace halftune
