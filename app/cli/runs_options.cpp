#include "app/cli/command_line.h"
#include "app/cli/commands.h"

namespace halftune {
namespace {

std::shared_ptr<RunArguments> add_run_id(CLI::App& command) {
  auto arguments = std::make_shared<RunArguments>();
  command.add_option("ID", arguments->id, "The run's number in halftune runs list")->required();
  return arguments;
}

Action add_runs_list(CLI::App& command) {
  const auto search = std::make_shared<std::string>();
  command.add_option("--search", *search, "Each must occur in the name, note, status, project or settings")
      ->type_name("WORDS");
  const CLI::Option* json = command.add_flag("--json")->description("Print one JSON object");
  return [search, json](const Engine&) { return runs_list_command(*search, json->count() > 0); };
}

Action add_runs_show(CLI::App& command) {
  const auto arguments = add_run_id(command);
  const auto csv = std::make_shared<fs::path>();
  command.add_flag("--json", arguments->json, "Print one JSON object");
  command.add_option("--csv", *csv, "Also write every step's figures to this file")->type_name("FILE");
  return [arguments, csv](const Engine&) { return runs_show_command(*arguments, *csv); };
}

Action add_runs_compare(CLI::App& command) {
  const auto ids = std::make_shared<std::vector<std::int64_t>>();
  command.add_option("ID", *ids, "Two or more runs")->required();
  const CLI::Option* json = command.add_flag("--json")->description("Print one JSON object");
  return [ids, json](const Engine&) { return runs_compare_command(*ids, json->count() > 0); };
}

Action add_runs_note(CLI::App& command) {
  const auto arguments = add_run_id(command);
  const auto note = std::make_shared<std::string>();
  command.add_option("TEXT", *note, "Replaces the earlier note")->required();
  return [arguments, note](const Engine&) { return runs_note_command(arguments->id, *note); };
}

template <int (*Run)(const Engine&, const RunArguments&)>
Action add_runs_training(CLI::App& command) {
  const auto arguments = add_run_id(command);
  command.add_flag("--json", arguments->json, "Print one JSON event a line");
  return [arguments](const Engine& engine) { return Run(engine, *arguments); };
}

}  // namespace

Action add_runs(CLI::App& command) {
  return add_subcommands(
      command,
      {{"list", add_runs_list, "List the runs, newest first"},
       {"show", add_runs_show, "Show a run's outcome, settings and files"},
       {"compare", add_runs_compare, "Show runs side by side, with the settings that differ"},
       {"note", add_runs_note, "Write a note on a run"},
       {"resume", add_runs_training<runs_resume_command>, "Resume a run, with its stored settings"},
       {"rerun", add_runs_training<runs_rerun_command>, "Train a run's settings again, under a new name"}});
}

}  // namespace halftune
