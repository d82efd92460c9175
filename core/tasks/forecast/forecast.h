#pragma once

#include "tasks/job.h"
#include "train/memory_planner.h"

// Whether a job fits its device, and what to tell the user of it.
namespace halftune {

struct MemoryLimit {
  std::int64_t bytes = 0;  // above which a run is refused
  std::int64_t aim = 0;    // what a plan keeps below if it can
  std::string origin;
  std::int64_t offloaded = 0;  // the most that may wait in the computer's memory
};

// On a GPU, of what is free now. A resume keeps the plan with which its run began.
MemoryLimit memory_limit(const TrainSettings& train, at::Device device, const RankInfo& place);
// The same for a device whose memory in all is known.
MemoryLimit memory_limit(const TrainSettings& train, at::Device device, const RankInfo& place,
                         std::int64_t total);

MemorySwitches memory_switches(const TrainSettings& train);

// Without previews. The settings are the job's, or a variant that Job::passes knows how to try.
RunCosts training_costs(const Job& job, const Settings& settings, const RunPlan& plan,
                        const Adapter& adapter);
RunCosts run_costs(const Job& job, const RunPlan& plan, const Adapter& adapter);

bool fits_in_memory(const Job& job, const RunPlan& plan, const Adapter& adapter, const RankInfo& place);

// A run that `resumes` is not advised to change what a resume cannot.
MemoryReport memory_report(const Job& job, const RunPlan& plan, const Adapter& adapter, const RankInfo& place,
                           bool resumes = false);

// For a job that is over the limit: the changes of settings under which it is forecast to fit, in sentences.
std::string memory_remedies(const Job& job, const RunPlan& plan, const Adapter& adapter,
                            const MemoryLimit& limit, bool resumes);

// For a run that ran out of memory although it was forecast to fit, so that no forecast can be trusted.
std::string remedies_for_shortage(const Job& job, at::Device device);

// Of a safetensors file that holds the tensors in that precision.
std::int64_t file_bytes(const NamedTensors& tensors, Precision precision);

// An upper estimate, for a run from the beginning.
DiskNeed disk_need(const Job& job, const RunPlan& plan, const Adapter& adapter);

// Set if the run's output may not fit.
std::optional<std::string> disk_warning(const DiskNeed& need, const fs::path& output_folder);

}  // namespace halftune
