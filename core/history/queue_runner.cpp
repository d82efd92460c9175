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
    job.name = NameClaims(database, job.id).claim(output);
    job.run = job.step = job.steps = 0;
    database.execute("UPDATE jobs SET output_dir = ?, name = ?, run = 0, step = 0, steps = 0 WHERE id = ?",
                     folder, job.name, job.id);
  } catch (const InputError&) {
    return;  // the child meets the same fault, and reports it
  }
}

}  // namespace

// The slot is taken and released inside transactions, so that no stop request or new job falls in between.
QueueRunner::QueueRunner(const fs::path& file)
    : database_(std::make_unique<Database>(file)), runner_(file), child_(file) {
  database_->write([&] {
    if (!runner_.take(LivenessLock::queue_runner)) {
      throw InputError("The queue is already running, and will take every waiting job. ",
                       "halftune queue stop ends it.");
    }
    database_->execute("UPDATE runner SET stop_requested = 0");
    database_->execute("UPDATE jobs SET status = 'waiting' WHERE status = 'running'");
  });
}

QueueRunner::~QueueRunner() = default;

bool QueueRunner::earlier_child_has_ended() { return child_.take(LivenessLock::queue_child); }

int QueueRunner::child_descriptor() const { return child_.descriptor(); }

std::optional<QueuedJob> QueueRunner::take_job() {
  // That a job has trained may be known only there.
  catch_up(*database_);
  std::optional<QueuedJob> taken;
  database_->write([&] {
    const std::vector<QueuedJob> jobs = read_jobs(*database_);
    const auto first = std::ranges::find(jobs, JobStatus::waiting, &QueuedJob::status);
    if (first == jobs.end() || asked_to_stop()) return runner_.release(LivenessLock::queue_runner);
    taken = *first;
    taken->status = JobStatus::running;
    secure_name(*database_, *taken);
    database_->execute("UPDATE jobs SET status = 'running' WHERE id = ?", taken->id);
  });
  return taken;
}

void QueueRunner::report_progress(const QueuedJob& job) {
  database_->write([&] {
    database_->execute("UPDATE jobs SET step = ?, steps = ? WHERE id = ?", job.step, job.steps, job.id);
  });
}

void QueueRunner::report_end(const QueuedJob& job) {
  report_progress(job);
  database_->write([&] {
    // What the user did with it meanwhile stands, unless it was completed all the same.
    database_->execute(
        "UPDATE jobs SET status = ?1, error = ?2 WHERE id = ?3 AND (status = 'running' OR ?1 = 'completed')",
        job.status, job.error, job.id);
  });
}

bool QueueRunner::asked_to_stop() const {
  return database_->read([&] { return database_->number("SELECT stop_requested FROM runner") == 1; });
}

bool QueueRunner::is_withdrawn(const QueuedJob& job) const {
  return database_->read(
      [&] { return !database_->number("SELECT 1 FROM jobs WHERE id = ? AND status = 'running'", job.id); });
}

bool QueueRunner::is_final(const RunError& error) {
  return dynamic_cast<const UnusableDatabase*>(&error) != nullptr;
}

std::vector<std::string> train_arguments(const QueuedJob& job) {
  return {"train", job.project.string(), "--job", concat(job.id), "--json"};
}

}  // namespace halftune
