#include "app/cli/command_line.h"
#include "app/cli/terminal.h"
#include "base/strings.h"
#include "project/schema.h"

namespace halftune {
namespace {

bool takes_settings(const CLI::App& command) { return command.get_option_no_throw("--set") != nullptr; }

// Other trainers have a flag for each setting.
std::string unknown_option(const CLI::App& command, const std::string& option) {
  std::string cause = concat(option, " is not an option of ", command.get_name(), ".");
  if (!takes_settings(command) || !option.starts_with("--")) return cause;
  const std::string name = replace_all(option.substr(2), "-", "_");
  // The key "format" is the file's own version, which nobody means.
  const auto setting = std::ranges::find_if(schema(), [&](const Setting& one) {
    return one.key != "format" && (one.name() == name || one.key == name);
  });
  return concat(cause, " Change a setting with --set ",
                setting == schema().end() ? "KEY" : setting->numbered_key(0), "=VALUE.");
}

std::string stray_argument(const CLI::App& command, const std::string& argument) {
  if (argument.starts_with('-')) return unknown_option(command, split(argument, '=').front());
  std::vector<std::string> names;
  for (const CLI::App* inner : command.get_subcommands([](const CLI::App*) { return true; }))
    names.push_back(inner->get_name());
  if (!names.empty()) return concat(argument, " is not a command. Choose one of ", join(names, ", "), ".");
  return concat("\"", argument, "\" was not expected. Put quotes around a value that has spaces",
                takes_settings(command) ? ", and write --set KEY=VALUE without any." : ".");
}

// What to print when the arguments cannot be parsed: the cause, a remedy, and whose help to read.
std::string usage_error(const CLI::App* program, const CLI::Error& error) {
  const CLI::App* command = program;
  std::string name = program->get_name();
  while (command->remaining().empty() && !command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    name += " " + command->get_name();
  }
  const std::vector<std::string> strays = command->remaining();
  // A misspelt option or command also leaves something missing, and is the better thing to say.
  const bool blames_stray =
      !strays.empty() && (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr ||
                          strays.front().starts_with('-') || !command->get_subcommands().empty());
  return concat("error: ", blames_stray ? stray_argument(*command, strays.front()) : error.what(), "\nSee ",
                name, " --help.\n");
}

}  // namespace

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
