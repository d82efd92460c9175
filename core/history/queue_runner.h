#pragma once

#include "base/error.h"
#include "history/liveness_lock.h"
#include "history/queue.h"

namespace halftune {

// The runner's side of the queue, of which there is one at a time. Starting processes is up to the caller.
// Throws as Queue does, and a call that failed may be made again.
class QueueRunner {
 public:
  // Throws InputError if there is a runner already.
  explicit QueueRunner(const fs::path& file = history_file());
  ~QueueRunner();

  // False while the child of a runner that died is still saving. Take no job before it is true.
  bool earlier_child_has_ended();

  // For each child to keep open, so that the next runner can wait for it.
  int child_descriptor() const;

  // Marks the first waiting job as running. With none, or once asked to stop, this is the runner no longer.
  std::optional<QueuedJob> take_job();

  // The job's step and steps, and then its end too.
  void report_progress(const QueuedJob& job);
  void report_end(const QueuedJob& job);

  bool asked_to_stop() const;
  bool is_withdrawn(const QueuedJob& job) const;

  // Whether the failure of a call means that no later one can succeed.
  static bool is_final(const RunError& error);

 private:
  std::unique_ptr<Database> database_;
  LivenessLock runner_;
  LivenessLock child_;
};

// What follows `halftune` to train the job, with JSON events.
std::vector<std::string> train_arguments(const QueuedJob& job);

}  // namespace halftune
