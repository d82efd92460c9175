#include "history/queue_runner.h"

#include <algorithm>

#include "history/backlog.h"
#include "history/database.h"
#include "history/job_rows.h"
#include "history/liveness_lock.h"
#include "history/run_rows.h"

namespace halftune {
namespace {

// Another run may have taken the name since the job was added, or since it was interrupted. The job then
// begins under a new one, and neither resumes nor replaces what is not its own.
void secure_name(Database& database, QueuedJob& job) {
  try {
    const OutputSettings output = job_settings(database, job).output;
    const fs::path folder = output_key(output.dir);
    if (job.has_trained() && (job.run == 0 || last_run_at(database, folder, job.name) == job.run)) return;
    job.name = unclaimed_name(database, output, job.id);
    job.run = job.step = job.steps = 0;
    database.execute("UPDATE jobs SET output_dir = ?, name = ?, run = 0, step = 0, steps = 0 WHERE id = ?",
                     folder, job.name, job.id);
  } catch (const InputError&) {
    return;  // the child meets the same fault, and reports it
  }
}

}  // namespace

struct QueueRunner::State {
  explicit State(const fs::path& file) : database(file), runner(file), child(file) {}
  Database database;
  LivenessLock runner;
  LivenessLock child;
};

// The slot is taken and released inside transactions, so that no stop request or new job falls in between.
QueueRunner::QueueRunner(const fs::path& file) : state_(std::make_unique<State>(file)) {
  Database& database = state_->database;
  database.write([&] {
    if (!state_->runner.take(LivenessLock::queue_runner)) {
      throw InputError("The queue is already running, and will take every waiting job. ",
                       "halftune queue stop ends it.");
    }
    database.execute("UPDATE runner SET stop_requested = 0");
    database.execute("UPDATE jobs SET status = 'waiting' WHERE status = 'running'");
  });
}

QueueRunner::~QueueRunner() = default;

bool QueueRunner::earlier_child_has_ended() { return state_->child.take(LivenessLock::queue_child); }

int QueueRunner::child_descriptor() const { return state_->child.descriptor(); }

std::optional<QueuedJob> QueueRunner::take_job() {
  Database& database = state_->database;
  // That a job has trained may be known only there.
  catch_up(database);
  std::optional<QueuedJob> taken;
  database.write([&] {
    const std::vector<QueuedJob> jobs = read_jobs(database);
    const auto first = std::ranges::find(jobs, JobStatus::waiting, &QueuedJob::status);
    if (first == jobs.end() || asked_to_stop()) return state_->runner.release(LivenessLock::queue_runner);
    taken = *first;
    taken->status = JobStatus::running;
    secure_name(database, *taken);
    database.execute("UPDATE jobs SET status = 'running' WHERE id = ?", taken->id);
  });
  return taken;
}

void QueueRunner::report_progress(const QueuedJob& job) {
  Database& database = state_->database;
  database.write([&] {
    database.execute("UPDATE jobs SET step = ?, steps = ? WHERE id = ?", job.step, job.steps, job.id);
  });
}

void QueueRunner::report_end(const QueuedJob& job) {
  report_progress(job);
  Database& database = state_->database;
  database.write([&] {
    // What the user did with it meanwhile stands, unless it was completed all the same.
    database.execute(
        "UPDATE jobs SET status = ?1, error = ?2 WHERE id = ?3 AND (status = 'running' OR ?1 = 'completed')",
        job.status, job.error, job.id);
  });
}

bool QueueRunner::asked_to_stop() const {
  Database& database = state_->database;
  bool asked = false;
  database.read([&] { asked = database.number("SELECT stop_requested FROM runner") == 1; });
  return asked;
}

bool QueueRunner::is_withdrawn(const QueuedJob& job) const {
  Database& database = state_->database;
  bool withdrawn = false;
  database.read([&] {
    withdrawn = !database.number("SELECT 1 FROM jobs WHERE id = ? AND status = 'running'", job.id);
  });
  return withdrawn;
}

bool QueueRunner::is_final(const RunError& error) {
  return dynamic_cast<const UnusableDatabase*>(&error) != nullptr;
}

std::vector<std::string> train_arguments(const QueuedJob& job) {
  return {"train", job.project.string(), "--job", concat(job.id), "--json"};
}

}  // namespace halftune
