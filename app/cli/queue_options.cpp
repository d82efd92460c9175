#include "app/cli/command_line.h"
#include "app/cli/commands.h"

namespace halftune {
namespace {

Action add_queue_add(CLI::App& command) {
  const auto project = std::make_shared<ProjectArguments>();
  const auto sweeps = std::make_shared<std::vector<std::string>>();
  add_project(command, *project);
  command.add_option("--sweep", *sweeps, "Add one job for each value; twice: for each pair of values")
      ->type_name("KEY=V1,V2,...")
      ->allow_extra_args(false);
  return [project, sweeps](const Engine&) { return queue_add_command(*project, *sweeps); };
}

Action add_queue_list(CLI::App& command) {
  const CLI::Option* json = command.add_flag("--json")->description("Print one JSON object");
  return [json](const Engine&) { return queue_list_command(json->count() > 0); };
}

template <int (*Run)(std::int64_t)>
Action add_job_command(CLI::App& command) {
  const auto id = std::make_shared<std::int64_t>();
  command.add_option("ID", *id, "The job's number in halftune queue list")->required();
  return [id](const Engine&) { return Run(*id); };
}

template <int (*Run)()>
Action add_runner_command(CLI::App& /*command*/) {
  return [](const Engine&) { return Run(); };
}

}  // namespace

Action add_queue(CLI::App& command) {
  return add_subcommands(
      command,
      {{"add", add_queue_add, "Add a project, or one project over a list of values"},
       {"list", add_queue_list, "List the jobs, in the order of running"},
       {"run", add_runner_command<queue_run_command>, "Train the waiting jobs, one after another"},
       {"remove", add_job_command<queue_remove_command>, "Take a job off the list, or cancel it"},
       {"retry", add_job_command<queue_retry_command>, "Make a failed or cancelled job wait again"},
       {"stop", add_runner_command<queue_stop_command>, "Save the present job, and end the runner"}});
}

}  // namespace halftune
