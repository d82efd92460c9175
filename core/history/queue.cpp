#include "history/queue.h"

#include <algorithm>

#include "history/job_rows.h"
#include "history/liveness_lock.h"

namespace halftune {
namespace {

struct PlannedJob {
  QueuedJob job;
  Settings settings;
};

// What sets one job apart from the others of its sweeps.
struct Variation {
  std::vector<std::string> overrides;
  std::string name_ending;
};

std::vector<Variation> varied_by(const std::vector<Variation>& variations, const Sweep& sweep) {
  if (sweep.values.empty())
    throw InputError("The sweep of ", sweep.key, " has no values. Give at least one.");
  std::vector<Variation> varied;
  for (const Variation& variation : variations) {
    for (const std::string& value : sweep.values) {
      Variation& next = varied.emplace_back(variation);
      next.overrides.push_back(concat(sweep.key, "=", value));
      if (sweep.key != "output.name") next.name_ending += "-" + sweep_label(sweep.key, value);
    }
  }
  return varied;
}

PlannedJob planned_job(const fs::path& path, const Variation& variation) {
  Project project = load_project(path, variation.overrides);
  project.settings.output.name += variation.name_ending;
  return {{.project = project.file, .overrides = variation.overrides}, project.settings};
}

const QueuedJob& job_with_id(const std::vector<QueuedJob>& jobs, std::int64_t id) {
  const auto found = std::ranges::find(jobs, id, &QueuedJob::id);
  if (found == jobs.end()) {
    throw InputError("There is no job ", id, ". halftune queue list shows those that there are.");
  }
  return *found;
}

}  // namespace

Queue::Queue(const fs::path& file) : database_(std::make_unique<Database>(file)) {}

Queue::~Queue() = default;

std::vector<QueuedJob> Queue::add(const fs::path& project, const std::vector<std::string>& overrides,
                                  const std::optional<Sweep>& sweep,
                                  const std::optional<Sweep>& second_sweep) {
  if (sweep && second_sweep && sweep->key == second_sweep->key)
    throw InputError(sweep->key,
                     " is swept twice. Give all of its values at once, or choose another setting.");
  std::vector<Variation> variations(1);
  variations.front().overrides = overrides;
  if (sweep) variations = varied_by(variations, *sweep);
  if (second_sweep) variations = varied_by(variations, *second_sweep);
  std::vector<PlannedJob> planned;
  planned.reserve(variations.size());
  for (const Variation& variation : variations) planned.push_back(planned_job(project, variation));
  std::vector<QueuedJob> added;
  database_->write([&] {
    NameClaims names(*database_);
    for (const PlannedJob& plan : planned) {
      QueuedJob& job = added.emplace_back(plan.job);
      job.name = names.claim(plan.settings.output);
      job.id = insert_job(*database_, job, named_for(job, plan.settings));
      if (planned.size() == 1) return;
      job.sweep = added.front().id;
      database_->execute("UPDATE jobs SET sweep = ? WHERE id = ?", job.sweep, job.id);
    }
  });
  return added;
}

std::vector<QueuedJob> Queue::jobs() const {
  // Asked first, or a job that ends in between would look abandoned.
  const bool attended = has_runner();
  std::vector<QueuedJob> all = database_->read([&] { return read_jobs(*database_); });
  for (QueuedJob& job : all) {
    if (job.status == JobStatus::running && !attended) job.status = JobStatus::waiting;
  }
  return all;
}

TrainRequest Queue::request(std::int64_t id) const {
  TrainRequest request;
  database_->read([&] {
    const std::vector<QueuedJob> all = read_jobs(*database_);
    const QueuedJob& job = job_with_id(all, id);
    request.project.file = job.project;
    request.project.settings = job_settings(*database_, job);
    request.resume = job.has_trained();
  });
  // Making the folder again would split the project's results, and start a stopped run anew.
  const fs::path folder = request.project.file.parent_path();
  if (std::error_code absent;
      !fs::exists(folder, absent) && !fs::exists(request.project.settings.output.dir, absent)) {
    throw InputError(folder.string(),
                     ": has been moved or deleted since this job was added. Move it back and ",
                     "retry the job, or train the project where it now lies.");
  }
  return request;
}

void Queue::remove(std::int64_t id) {
  database_->write([&] {
    const std::vector<QueuedJob> all = jobs();
    const bool running = job_with_id(all, id).status == JobStatus::running;
    database_->execute(
        running ? "UPDATE jobs SET status = 'cancelled' WHERE id = ?" : "DELETE FROM jobs WHERE id = ?", id);
  });
}

void Queue::clear_finished() {
  database_->write([&] {
    for (const QueuedJob& job : read_jobs(*database_)) {
      if (job.is_finished()) database_->execute("DELETE FROM jobs WHERE id = ?", job.id);
    }
  });
}

void Queue::retry(std::int64_t id) {
  database_->write([&] {
    const std::vector<QueuedJob> all = jobs();
    const JobStatus status = job_with_id(all, id).status;
    if (status != JobStatus::failed && status != JobStatus::cancelled) {
      throw InputError("Job ", id, " is ", name_of(status),
                       ". Only a failed or cancelled job can be retried.");
    }
    database_->execute("UPDATE jobs SET status = 'waiting', error = '' WHERE id = ?", id);
  });
}

void Queue::move(std::int64_t id, int places) {
  database_->write([&] {
    const std::vector<QueuedJob> all = jobs();
    const JobStatus status = job_with_id(all, id).status;
    if (status != JobStatus::waiting) {
      throw InputError("Job ", id, " is ", name_of(status), ". Only a waiting job can be moved.");
    }
    std::vector<std::int64_t> waiting;
    for (const QueuedJob& job : all) {
      if (job.status == JobStatus::waiting) waiting.push_back(job.id);
    }
    const std::ptrdiff_t from = std::ranges::find(waiting, id) - waiting.begin();
    const std::ptrdiff_t to = std::clamp<std::ptrdiff_t>(from + places, 0, std::ssize(waiting) - 1);
    waiting.erase(waiting.begin() + from);
    waiting.insert(waiting.begin() + to, id);

    auto next = waiting.begin();
    std::int64_t position = 0;
    for (const QueuedJob& job : all) {
      database_->execute("UPDATE jobs SET position = ? WHERE id = ?", ++position,
                         job.status == JobStatus::waiting ? *next++ : job.id);
    }
  });
}

bool Queue::has_runner() const {
  return LivenessLock::is_taken(database_->file(), LivenessLock::queue_runner);
}

void Queue::stop_runner() {
  database_->write([&] { database_->execute("UPDATE runner SET stop_requested = 1"); });
}

}  // namespace halftune
