#include "app/cli/command_line.h"
#include "app/cli/terminal.h"

namespace halftune {

Action add_subcommands(CLI::App& command, std::initializer_list<Subcommand> subcommands) {
  command.require_subcommand(0, 1);
  command.failure_message(usage_error);
  std::map<std::string, Action> actions;
  for (const auto& [name, add, summary] : subcommands) {
    actions[name] = add(*command.add_subcommand(name, summary));
  }
  return [&command, actions](const Engine& engine) {
    if (command.get_subcommands().empty()) {
      print_line(command.help(command.get_parent() != nullptr ? command.get_parent()->get_name() : ""));
      return exit_done;
    }
    return actions.at(command.get_subcommands().front()->get_name())(engine);
  };
}

void add_overrides(CLI::App& command, ProjectArguments& project) {
  command.add_option("--set", project.overrides, "Override a setting; repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void add_project(CLI::App& command, ProjectArguments& project) {
  command.add_option("PROJECT", project.path, "The project file, or its folder")->required();
  add_overrides(command, project);
}

}  // namespace halftune
