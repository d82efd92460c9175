#include "app/cli/command_line.h"
#include "base/error.h"

namespace halftune {
namespace {

struct MergeOptions {
  MergeRequest request;
  std::vector<fs::path> adapters;
  std::vector<double> strengths;
};

// A strength belongs to the adapter before it, or to the only one.
std::vector<MergedAdapter> paired_adapters(const CLI::App& command, const MergeOptions& options) {
  std::vector<MergedAdapter> adapters;
  auto strength = options.strengths.begin();
  bool has_strength = false;
  if (options.adapters.size() == 1) adapters.push_back({options.adapters.front()});
  for (const CLI::Option* option : command.parse_order()) {
    if (option->get_name() == "--adapter" && adapters.size() < options.adapters.size()) {
      adapters.push_back({options.adapters[adapters.size()]});
      has_strength = false;
    } else if (option->get_name() == "--strength" && strength != options.strengths.end()) {
      if (adapters.empty() || std::exchange(has_strength, true)) {
        throw InputError("--strength: each belongs to the --adapter before it, as in ",
                         "--adapter A --strength 0.8 --adapter B --strength 0.5.");
      }
      require_finite_strength(adapters.back().strength = *strength++);
    }
  }
  return adapters;
}

}  // namespace

Action add_merge(CLI::App& command) {
  const auto options = std::make_shared<MergeOptions>();
  MergeRequest& request = options->request;
  command.add_option("--model", request.model.path, model_help)->required();
  command
      .add_option("--adapter", options->adapters, "A kohya or diffusers LoRA, or a PEFT folder; repeatable")
      ->required()
      ->allow_extra_args(false);
  command.add_option("--strength", options->strengths, "For the --adapter before it; default: 1")
      ->allow_extra_args(false);
  command.add_option("--out", request.out, "A new folder, or for an image model a new .safetensors file")
      ->required();
  add_choice<Precision>(command, "--dtype", request.dtype,
                        "Default: the model's own if that keeps the update, or else fp32");
  add_companions(command, request.model, "A VAE to put in place of the model's own");
  add_prediction(command, request.model.prediction);
  add_chat_template(command, request.model.chat_template);
  return [options, &command](const Engine& engine) {
    options->request.adapters = paired_adapters(command, *options);
    if (options->request.out.empty()) throw InputError("--out is empty. Name a new file or folder.");
    return merge_command(engine, options->request);
  };
}

}  // namespace halftune
