#include "app/cli/command_line.h"
#include "base/files.h"

namespace halftune {

void add_help_details(CLI::App& command, const std::string& name) {
  command.footer([name] {
    const fs::path file = resource_path("help") / (name + ".md");
    return fs::exists(file) ? read_file(file) : std::string();
  });
  for (CLI::App* subcommand : command.get_subcommands(nullptr)) {
    add_help_details(*subcommand,
                     (command.get_parent() != nullptr ? name + "-" : "") + subcommand->get_name());
  }
}

nlohmann::json describe_command(const CLI::App& command) {
  nlohmann::json options = nlohmann::json::array();
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    options.push_back({{"name", option->get_name()},
                       {"value", option->get_items_expected_max() == 0 ? "" : option->get_type_name()},
                       {"required", option->get_required()},
                       {"default", option->get_default_str()},
                       {"help", option->get_description()}});
  }
  nlohmann::json commands = nlohmann::json::array();
  for (const CLI::App* subcommand : command.get_subcommands(nullptr)) {
    commands.push_back(describe_command(*subcommand));
  }
  return {{"name", command.get_name()},
          {"help", command.get_description()},
          {"details", command.get_footer()},
          {"options", options},
          {"commands", commands}};
}

}  // namespace halftune
