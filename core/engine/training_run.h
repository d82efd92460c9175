#pragma once

#include "base/folder_lock.h"
#include "tasks/job.h"
#include "train/checkpoint.h"
#include "train/process_group.h"

namespace halftune {

// A job with all its data, and the place in its output folder from which it goes on.
struct OpenRun {
  std::unique_ptr<Job> job;
  std::unique_ptr<FolderLock> lock;      // of the output folder, in the first process
  std::optional<Checkpoint> checkpoint;  // unset: from the beginning

  // What the run goes on from. A checkpoint must be known to suit the job.
  Adapter adapter(at::Device device) const;
};

// Downloads the model, takes the output folder and generates missing data. Throws InputError if the folder is
// in use, or holds results that the request does not resume.
OpenRun open_run(const Settings& settings, const TrainRequest& request, ProcessGroup& group,
                 Channel& channel);

// Starts or resumes the job's run.
FinishedEvent train_job(OpenRun run, const TrainRequest& request, ProcessGroup& processes, Channel& channel);

}  // namespace halftune
