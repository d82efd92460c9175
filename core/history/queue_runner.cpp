#include "history/queue_runner.h"

#include <algorithm>

#include "history/job_rows.h"
#include "history/output_key.h"
#include "history/presence.h"

namespace halftune {
namespace {

// Only then are the results under its name its own.
bool has_trained(const QueuedJob& job) { return job.steps > 0; }

// Another run may have taken the name since the job was added.
void renew_name(Database& database, QueuedJob& job) {
  try {
    OutputSettings output = load_project(job.project, job.overrides).settings.output;
    output.name = job.name;
    job.name = unclaimed_name(database, output, job.id);
    database.execute("UPDATE jobs SET output_dir = ?, name = ? WHERE id = ?", output_key(output.dir),
                     job.name, job.id);
  } catch (const InputError&) {
    return;  // the child meets the same fault, and reports it
  }
}

}  // namespace

struct QueueRunner::State {
  explicit State(const fs::path& file) : database(file), runner(file), child(file) {}
  Database database;
  Presence runner;
  Presence child;
};

// The slot is taken and released inside transactions, so that no stop request or new job falls in between.
QueueRunner::QueueRunner(const fs::path& file) : state_(std::make_unique<State>(file)) {
  Database& database = state_->database;
  database.write([&] {
    if (!state_->runner.take(Presence::queue_runner)) {
      throw InputError("The queue is already running, and will take every waiting job. ",
                       "halftune queue stop ends it.");
    }
    database.execute("UPDATE runner SET stop_requested = 0");
    database.execute("UPDATE jobs SET status = 'waiting' WHERE status = 'running'");
  });
}

QueueRunner::~QueueRunner() = default;

bool QueueRunner::earlier_child_has_ended() { return state_->child.take(Presence::queue_child); }

int QueueRunner::child_descriptor() const { return state_->child.descriptor(); }

std::optional<QueuedJob> QueueRunner::take_job() {
  Database& database = state_->database;
  std::optional<QueuedJob> taken;
  database.write([&] {
    const std::vector<QueuedJob> jobs = read_jobs(database);
    const auto first = std::ranges::find(jobs, JobStatus::waiting, &QueuedJob::status);
    if (first == jobs.end() || asked_to_stop()) return state_->runner.release(Presence::queue_runner);
    taken = *first;
    taken->status = JobStatus::running;
    if (!has_trained(*taken)) renew_name(database, *taken);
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
  std::vector<std::string> arguments = {"train", job.project.string(), "--json"};
  if (has_trained(job)) arguments.emplace_back("--resume");
  for (const std::string& argument : job.overrides) arguments.insert(arguments.end(), {"--set", argument});
  arguments.insert(arguments.end(), {"--set", name_override(job.name)});
  return arguments;
}

}  // namespace halftune
