#include "app/cli/command_line.h"
#include "base/error.h"

namespace halftune {
namespace {

struct MergeOptions {
  MergeRequest request;
  std::vector<fs::path> adapters;
  std::vector<double> strengths;
  bool quantises = false;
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

void add_merge_dtype(CLI::App& command, MergeOptions& options) {
  std::vector<std::string> names;
  for (const std::string_view name : spellings(Precision{})) names.emplace_back(name);
  for (const std::string_view name : spellings(GgufQuantisation{})) names.emplace_back(name);
  const auto store = [&options](const std::string& text) {
    options.request.dtype = parse_choice<Precision>(ascii_lower(text));
    options.quantises = !options.request.dtype;
    if (options.quantises) options.request.quantisation = *parse_choice<GgufQuantisation>(ascii_lower(text));
  };
  command
      .add_option_function<std::string>(
          "--dtype", store,
          "Default: q4_k_m in a GGUF file. Otherwise the model's own if that keeps the update, or else fp32")
      ->check(CLI::IsMember(names, CLI::ignore_case));
}

void refuse_gguf_options(const MergeOptions& options) {
  if (options.adapters.empty()) throw InputError("--adapter is required, unless --out is a .gguf file.");
  if (options.quantises || options.request.system) {
    throw InputError(
        options.quantises ? concat("--dtype ", name_of(options.request.quantisation)) : "--system",
        " is only for a language model's GGUF file. End --out in .gguf.");
  }
}

}  // namespace

Action add_merge(CLI::App& command) {
  const auto options = std::make_shared<MergeOptions>();
  MergeRequest& request = options->request;
  command.add_option("--model", request.model.path, model_help)->required();
  command
      .add_option("--adapter", options->adapters, "A kohya or diffusers LoRA, or a PEFT folder; repeatable")
      ->allow_extra_args(false);
  command.add_option("--strength", options->strengths, "For the --adapter before it; default: 1")
      ->allow_extra_args(false);
  command
      .add_option("--out", request.out,
                  "A new folder, .safetensors file (of an image model) or .gguf file (of a language model)")
      ->required();
  add_merge_dtype(command, *options);
  command.add_option("--system", request.system,
                     "The system message in a GGUF file's Modelfile; default: the one that was trained with");
  add_companions(command, request.model, "A VAE to put in place of the model's own");
  add_prediction(command, request.model.prediction);
  add_chat_template(command, request.model.chat_template);
  return [options, &command](const Engine& engine) {
    options->request.adapters = paired_adapters(command, *options);
    if (options->request.out.empty()) throw InputError("--out is empty. Name a new file or folder.");
    if (!options->request.writes_gguf()) refuse_gguf_options(*options);
    return merge_command(engine, options->request);
  };
}

}  // namespace halftune
