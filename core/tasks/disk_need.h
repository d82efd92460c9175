#pragma once

#include "tasks/job.h"

namespace halftune {

// What training holds for each kind of tensor.
struct TrainingBytes {
  std::int64_t values = 0;  // and as much for their gradients
  std::int64_t optimizer = 0;
  std::int64_t average = 0;
  std::int64_t headers = 0;  // of them all, in a checkpoint
};

// Only the trainables' shapes count.
TrainingBytes training_bytes(const TrainSettings& settings, const NamedTensors& trainables);

// Of a safetensors file that holds the tensors in that precision.
std::int64_t file_bytes(const NamedTensors& tensors, Precision precision);

// An upper estimate, for a run from the beginning.
DiskNeed disk_need(const Job& job, const RunPlan& plan, const Adapter& adapter);

// Set if the run's output may not fit.
std::optional<std::string> disk_warning(const DiskNeed& need, const fs::path& output_folder);

}  // namespace halftune
