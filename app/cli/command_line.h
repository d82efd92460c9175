#pragma once

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <string>

#include "app/cli/commands.h"
#include "run/engine.h"

namespace halftune {

// Parses the arguments and runs the command. Returns the exit status.
int run_command_line(const Engine& engine, int argc, char** argv);

// What the files that declare commands share.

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

// The options of the commands that take a model and no project.

inline constexpr const char* model_help =
    "A checkpoint, a diffusers or transformers folder, or a Hugging Face id";

void require_finite_strength(double strength);
// --text-encoder, --variant and --vae.
void add_companions(CLI::App& command, ModelSettings& model, const char* vae_help = "A separate VAE");
void add_prediction(CLI::App& command, std::optional<Prediction>& choice);
void add_chat_template(CLI::App& command, std::optional<ChatTemplate>& choice);
Action add_sample(CLI::App& command);
Action add_chat(CLI::App& command);
Action add_caption(CLI::App& command);
Action add_grid(CLI::App& command);
Action add_gpu_check(CLI::App& command);
Action add_merge(CLI::App& command);

// Ends each --help with the file in resources/help that has the command's name, as queue-add.md, if any.
void add_help_details(CLI::App& command, const std::string& name);

// A command's visible options and subcommands. docs/commands.md, the man page and the shell completion are
// made from it.
nlohmann::json describe_command(const CLI::App& command);

}  // namespace halftune
