#include "app/cli/commands.h"
#include "app/cli/follow_job.h"
#include "app/cli/run_reports.h"
#include "base/error.h"

namespace halftune {
namespace {

constexpr const char* stored_run_hint = "halftune runs resume continues it.";

}  // namespace

int runs_list_command(const std::string& search, bool json) {
  print_runs(History().runs(search), json);
  return exit_done;
}

int runs_show_command(const RunArguments& arguments, const fs::path& csv) {
  if (!csv.empty() && ascii_lower(csv.extension().string()) != ".csv") {
    throw InputError("--csv: ", csv.string(), " must end in .csv.");
  }
  const History history;
  RunDetails details{.run = history.run(arguments.id)};
  history.replay(arguments.id, [&](const Event& event) {
    if (const auto* started = std::get_if<StartedEvent>(&event)) details.start = *started;
    if (const auto* preview = std::get_if<PreviewEvent>(&event)) details.previews.push_back(*preview);
    if (const auto* saved = std::get_if<CheckpointEvent>(&event); saved != nullptr && !saved->interim) {
      details.checkpoints.push_back(*saved);
    }
    if (const auto* validation = std::get_if<ValidationEvent>(&event)) {
      details.validations[validation->step] = *validation;
      details.best_step = validation->best_step;
    }
    if (const auto* end = std::get_if<FinishedEvent>(&event)) details.best_exported = end->best_exported;
    if (const auto* rescue = std::get_if<RescueEvent>(&event)) details.rescues.push_back(*rescue);
    if (const auto* plan = std::get_if<MemoryPlanEvent>(&event)) details.warnings.push_back(plan->in_words());
    if (const auto* warning = std::get_if<WarningEvent>(&event)) details.warnings.push_back(warning->message);
  });
  if (!csv.empty()) history.export_csv(arguments.id, csv);
  print_run(details, arguments.json);
  return exit_done;
}

int runs_compare_command(const std::vector<std::int64_t>& ids, bool json) {
  if (ids.size() < 2) throw InputError("Name two or more runs, as in halftune runs compare 3 4.");
  const History history;
  std::vector<StoredRun> runs;
  runs.reserve(ids.size());
  for (const std::int64_t id : ids) runs.push_back(history.run(id));
  print_comparison(runs, json);
  return exit_done;
}

int runs_note_command(std::int64_t id, const std::string& note) {
  History().annotate(id, note);
  return exit_done;
}

int runs_resume_command(const Engine& engine, const RunArguments& arguments) {
  const auto request = [&] { return History().resume_request(arguments.id); };
  return exit_status(follow_training(engine, request, arguments.json, stored_run_hint));
}

int runs_rerun_command(const Engine& engine, const RunArguments& arguments) {
  const auto request = [&] { return History().rerun_request(arguments.id); };
  return exit_status(follow_training(engine, request, arguments.json, stored_run_hint));
}

}  // namespace halftune
