#include "app/cli/command_line.h"

namespace halftune {

nlohmann::json describe_command(const CLI::App& command) {
  nlohmann::json options = nlohmann::json::array();
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    options.push_back({{"name", option->get_name()},
                       {"value", option->get_items_expected_max() == 0 ? "" : option->get_type_name()},
                       {"required", option->get_required()},
                       {"help", option->get_description()}});
  }
  nlohmann::json commands = nlohmann::json::array();
  for (const CLI::App* subcommand : command.get_subcommands(nullptr)) {
    commands.push_back(describe_command(*subcommand));
  }
  return {{"name", command.get_name()},
          {"help", command.get_description()},
          {"options", options},
          {"commands", commands}};
}

}  // namespace halftune
