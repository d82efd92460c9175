#pragma once

#include "history/history.h"

namespace halftune {

enum class JobStatus { waiting, running, completed, failed, cancelled };
constexpr auto spellings(JobStatus) {
  return spelled("waiting", "running", "completed", "failed", "cancelled");
}

struct QueuedJob {
  std::int64_t id = 0;
  fs::path project;
  std::vector<std::string> overrides;  // --set arguments, the sweep's last
  std::string name;                    // of its output
  JobStatus status = JobStatus::waiting;
  std::int64_t step = 0;
  std::int64_t steps = 0;  // 0: not known yet
  std::string error;
  std::int64_t run = 0;         // its record in the history; 0: none is known
  std::int64_t sweep = 0;       // the same for jobs that one sweep added; 0: none did
  double seconds_per_step = 0;  // over its last steps; 0: it has taken none

  // Only then can the results under its name be its own.
  bool has_trained() const { return run != 0 || steps > 0; }
  bool is_pending() const { return status == JobStatus::waiting || status == JobStatus::running; }
  // A failed one is not: it has something to say, and may be retried.
  bool is_finished() const { return status == JobStatus::completed || status == JobStatus::cancelled; }
};

// By id, for the pending jobs whose speed is known: from their own steps, or from those of a job of their
// sweep that differs in nothing costly.
std::map<std::int64_t, double> seconds_left(const std::vector<QueuedJob>& jobs);

// One job for each value, each written as for --set.
struct Sweep {
  std::string key;
  std::vector<std::string> values;
};

// Jobs that `halftune queue run` trains one after another. They live in the history's database, and the
// same rules for threads and errors hold.
class Queue {
 public:
  explicit Queue(const fs::path& file = history_file());
  ~Queue();

  // Checks the settings of every job first, and adds all or none. Each keeps them whatever
  // becomes of the project file, and gets an output name of its own. Two sweeps give a job for each pair.
  std::vector<QueuedJob> add(const fs::path& project, const std::vector<std::string>& overrides = {},
                             const std::optional<Sweep>& sweep = {},
                             const std::optional<Sweep>& second_sweep = {});

  // In the order of running. A job whose runner has died is waiting again.
  std::vector<QueuedJob> jobs() const;

  // What the job trains, and whether it resumes.
  TrainRequest request(std::int64_t id) const;

  // A running job saves and stops, and stays listed as cancelled. Any other leaves the list.
  void remove(std::int64_t id);

  void clear_finished();

  // A failed or cancelled job waits again, and goes on from its newest checkpoint.
  void retry(std::int64_t id);

  // Among the waiting jobs: -1 is one place sooner.
  void move(std::int64_t id, int places);

  bool has_runner() const;

  // The present job saves, stops and waits again, and the runner ends. Returns at once.
  void stop_runner();

 private:
  std::unique_ptr<Database> database_;
};

// "KEY=V1,V2,...". A comma inside quotes or brackets belongs to its value. Throws InputError.
Sweep parse_sweep(std::string_view text);

// What one value adds to an output's name: "rank_8" for adapter.rank and 8.
std::string sweep_label(const std::string& key, const std::string& value);

}  // namespace halftune
