#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"
#include "base/strings.h"
#include "history/queue.h"

namespace halftune {
namespace {

nlohmann::ordered_json jobs_json(const std::vector<QueuedJob>& jobs) {
  auto list = nlohmann::ordered_json::array();
  for (const QueuedJob& job : jobs) {
    list.push_back({{"id", job.id},
                    {"name", job.name},
                    {"status", name_of(job.status)},
                    {"project", job.project.string()},
                    {"overrides", job.overrides},
                    {"step", job.step},
                    {"steps", job.steps},
                    {"error", nullptr}});
    if (!job.error.empty()) list.back()["error"] = job.error;
  }
  return list;
}

void print_jobs(const std::vector<QueuedJob>& jobs) {
  Table table = {{"ID", "Name", "Status", "Step", "Project", "Overrides"}};
  for (const QueuedJob& job : jobs) {
    table.push_back({std::to_string(job.id), job.name, name_of(job.status), steps_text(job.step, job.steps),
                     short_path(job.project), join(job.overrides, " ")});
  }
  print_table(table);
  for (const QueuedJob& job : jobs) {
    if (!job.error.empty()) print_line(concat("Job ", job.id, ": ", job.error));
  }
}

void say_how_to_start(const Queue& queue) {
  if (!queue.has_runner()) print_line("The queue is not running. Start it with halftune queue run.");
}

}  // namespace

int queue_add_command(const ProjectArguments& project, const std::vector<std::string>& sweeps) {
  std::array<std::optional<Sweep>, 2> parsed;
  if (sweeps.size() > parsed.size()) throw InputError("--sweep: at most two settings can be swept at once.");
  std::ranges::transform(sweeps, parsed.begin(), parse_sweep);
  Queue queue;
  print_jobs(queue.add(project.path, project.overrides, parsed.front(), parsed.back()));
  say_how_to_start(queue);
  return exit_done;
}

int queue_list_command(bool json) {
  const Queue queue;
  const std::vector<QueuedJob> jobs = queue.jobs();
  if (json) {
    print_json({{"running", queue.has_runner()}, {"jobs", jobs_json(jobs)}});
  } else if (jobs.empty()) {
    print_line("The queue is empty. Add a project with halftune queue add.");
  } else {
    print_jobs(jobs);
    if (std::ranges::count(jobs, JobStatus::waiting, &QueuedJob::status) > 0) say_how_to_start(queue);
  }
  return exit_done;
}

int queue_remove_command(std::int64_t id) {
  Queue queue;
  queue.remove(id);
  const bool listed = std::ranges::count(queue.jobs(), id, &QueuedJob::id) > 0;
  print_line(concat("Job ", id, listed ? " is cancelled: it will save and stop." : " is removed."));
  return exit_done;
}

int queue_retry_command(std::int64_t id) {
  Queue queue;
  queue.retry(id);
  print_line(concat("Job ", id,
                    " is waiting again, with the settings with which it was added. To change them, remove it "
                    "and add it anew."));
  say_how_to_start(queue);
  return exit_done;
}

int queue_stop_command() {
  Queue queue;
  const bool running = queue.has_runner();
  if (running) queue.stop_runner();
  print_line(running ? "The queue will stop once its present job has saved." : "The queue is not running.");
  return exit_done;
}

}  // namespace halftune
