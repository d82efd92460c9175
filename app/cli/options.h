#pragma once

#include <CLI/CLI.hpp>

#include "app/cli/commands.h"

// What the files that declare commands share.
namespace halftune {

// Each add_ function declares a command, and returns what runs it once the arguments are parsed.
using Action = std::function<int(const Engine&)>;

struct Subcommand {
  const char* name;
  Action (*add)(CLI::App&);
  const char* summary;
};

// The action runs the one that was named, or else prints the help.
Action add_subcommands(CLI::App& command, std::initializer_list<Subcommand> subcommands);

void add_overrides(CLI::App& command, ProjectArguments& project);
void add_project(CLI::App& command, ProjectArguments& project);

Action add_runs(CLI::App& command);
Action add_queue(CLI::App& command);

template <typename Choice, typename Field>
void add_choice(CLI::App& command, const std::string& name, Field& field, const std::string& help) {
  const auto names = spellings(Choice{});
  const auto store = [&field](const std::string& text) {
    const Choice chosen = *parse_choice<Choice>(text);
    field = chosen;
  };
  command.add_option_function<std::string>(name, store, help)
      ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())));
}

}  // namespace halftune
