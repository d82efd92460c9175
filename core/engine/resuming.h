#pragma once

#include "run/channel.h"
#include "tasks/job.h"
#include "train/checkpoint.h"

// Which checkpoint a run goes on from, and what may have changed since.
namespace halftune {

// The number of processes that the folder's run began with, known before its model is opened.
std::optional<std::int64_t> stored_first_processes(const OutputFolder& output);

// The keys in which two processes' settings differ, apart from where their files lie.
std::vector<std::string> differing_keys(const Settings& one, const Settings& other);

// Throws InputError if another project file began the run, on data of which the job has none.
void require_own_run(const Job& job, const Project& project, const Checkpoint& checkpoint);

// Throws InputError if the run cannot go on with the job's settings or its model.
void require_resumable(const Job& job, const Checkpoint& checkpoint);

// Gives `fresh` the identity, plans and automatic choices of a resumable checkpoint, reports what else
// differs, and takes from the checkpoint what no longer holds. The stored memory plan is kept only if it
// `fits`, which it may not with larger batches or images.
RunRecord continued(RunRecord fresh, Checkpoint& checkpoint, const std::function<bool(const RunPlan&)>& fits,
                    Channel& channel);

}  // namespace halftune
