#include "app/cli/command_line.h"

#include <cmath>

#include "app/cli/options.h"
#include "base/error.h"
#include "project/validation.h"

namespace halftune {
namespace {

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

Action add_init(CLI::App& command) {
  const auto arguments = std::make_shared<NewProject>();
  command.add_option("DIR", arguments->folder, "The project's folder")->required();
  command.add_option("--model", arguments->model, "A checkpoint, a diffusers folder or a Hugging Face id")
      ->required();
  command.add_option("--data", arguments->data, "A folder of pictures")->required();
  command.add_option("--trigger", arguments->trigger, "The words that will call up the subject");
  command.add_option("--vae", arguments->vae, "A separate VAE");
  add_choice<Goal>(command, "--goal", arguments->goal,
                   "What the pictures have in common; default: character");
  add_choice<TaskKind>(command, "--task", arguments->task, "What to train");
  return [arguments](const Engine& engine) { return init_command(engine, *arguments); };
}

Action add_import(CLI::App& command) {
  const auto arguments = std::make_shared<ImportArguments>();
  ImportRequest& request = arguments->request;
  command.add_option("CONFIG", request.config, "A kohya, sd-scripts or OneTrainer file, or a LoRA")
      ->required();
  command.add_option("DIR", arguments->folder, "The project's folder; default: named after CONFIG");
  command.add_option("--model", request.model, "In place of the model that CONFIG names");
  command.add_option("--data", request.data, "In place of the pictures that CONFIG names");
  command.add_flag("--json", arguments->json, "Print one JSON object, with every key");
  return [arguments](const Engine&) { return import_command(*arguments); };
}

Action add_check(CLI::App& command) {
  const auto project = std::make_shared<ProjectArguments>();
  add_project(command, *project);
  const CLI::Option* json = command.add_flag("--json")->description("Print one JSON object");
  return [project, json](const Engine& engine) { return check_command(engine, *project, json->count() > 0); };
}

Action add_train(CLI::App& command) {
  const auto arguments = std::make_shared<TrainArguments>();
  add_project(command, arguments->project);
  command.add_flag("--resume", arguments->resume, "Go on from the newest checkpoint");
  command.add_option("--stop-after", arguments->stop_after, "Save and stop after this step")
      ->type_name("STEP")
      ->check(CLI::Range(std::int64_t{0}, INT64_MAX).description(""));
  command.add_flag("--json", arguments->json, "Print one JSON event a line");
  return [arguments](const Engine& engine) { return train_command(engine, *arguments); };
}

// The sample's options obey the limits of the settings that they mirror.
void validate_sample(const SampleRequest& request) {
  if (!std::isfinite(request.strength)) throw InputError("--strength must be a finite number.");
  const Settings settings{.train = {.device = request.device}, .preview = request.preview};
  for (const char* key : {"preview.steps", "preview.guidance", "preview.seed", "preview.width",
                          "preview.height", "train.device"}) {
    const Setting& setting = *find_setting(key);
    try {
      Settings scratch;
      assign(scratch, setting, setting.read(settings));
    } catch (const InputError&) {
      throw InputError("--", setting.name(), " must be ", accepted_values(setting), ".");
    }
  }
}

Action add_sample(CLI::App& command) {
  const auto request = std::make_shared<SampleRequest>();
  PreviewSettings& picture = request->preview;
  command.add_option("--model", request->model.path, "A checkpoint, a diffusers folder or a Hugging Face id")
      ->required();
  command.add_option("--prompt", request->prompt, "What to draw")->required();
  CLI::Option* adapter = command.add_option("--adapter", request->adapter, "A kohya or diffusers LoRA");
  command.add_option("--strength", request->strength, "Of the adapter")
      ->capture_default_str()
      ->needs(adapter);
  command.add_option("--negative", picture.negative_prompt, "What to steer away from");
  command.add_option("--seed", picture.seed, "Of the noise")->capture_default_str();
  command.add_option("--steps", picture.steps, "Of the sampler")->capture_default_str();
  command.add_option("--guidance", picture.guidance, "How closely to follow the prompt")
      ->capture_default_str();
  add_choice<Sampler>(command, "--sampler", picture.sampler, "Default: " + name_of(picture.sampler));
  command.add_option("--width", picture.width, "Default: the model's own");
  command.add_option("--height", picture.height, "Default: the model's own");
  command.add_option("--vae", request->model.vae, "A separate VAE");
  command.add_option("--clip-skip", request->model.clip_skip, "2 for many anime models; not for SDXL")
      ->check(CLI::Range(1, 12));
  add_choice<Prediction>(command, "--prediction", request->model.prediction, "Default: detected");
  add_choice<Precision>(command, "--precision", request->precision.base,
                        "Default: fp16; the VAE is always fp32");
  command.add_option("--device", request->device, "auto, cpu, cuda or cuda:N")->capture_default_str();
  command.add_option("--out", request->out, "The PNG file; default: sample.png, sample-2.png, ...");
  return [request](const Engine& engine) {
    validate_sample(*request);
    return sample_command(engine, *request);
  };
}

Action add_export(CLI::App& command) {
  const auto arguments = std::make_shared<ExportArguments>();
  add_project(command, arguments->project);
  command.add_option("--step", arguments->step, "Default: the newest checkpoint");
  add_choice<ExportFormat>(command, "--format", arguments->format, "Default: output.format");
  command.add_option("--out", arguments->out, "Default: in the output folder");
  return [arguments](const Engine& engine) { return export_command(engine, *arguments); };
}

Action add_inspect(CLI::App& command) {
  const auto path = std::make_shared<fs::path>();
  command.add_option("FILE", *path, "A model, a LoRA or any other file of tensors")->required();
  const CLI::Option* json = command.add_flag("--json")->description("Print one JSON object");
  return [path, json](const Engine& engine) { return inspect_command(engine, *path, json->count() > 0); };
}

Action add_demo(CLI::App& command) {
  const auto arguments = std::make_shared<TrainArguments>();
  command.add_option("DIR", arguments->project.path, "Default: halftune-demo, halftune-demo-2, ...");
  add_overrides(command, arguments->project);
  command.add_flag("--headless")->description("Train in the console, whether or not there is a display");
  command.add_flag("--json", arguments->json, "Print one JSON event a line");
  return [arguments](const Engine& engine) { return demo_command(engine, *arguments); };
}

}  // namespace

int run_command_line(const Engine& engine, int argc, char** argv) {
  CLI::App app("Halftune fine-tunes Stable Diffusion 1.x, 2.x and SDXL.", "halftune");
  app.set_version_flag("--version", "halftune " HALFTUNE_VERSION);
  const Action action = add_subcommands(
      app, {{"init", add_init, "Write a commented project file, with presets for the goal and the model"},
            {"import", add_import, "Turn another trainer's settings into a project"},
            {"check", add_check, "Report everything that can be known before step 1"},
            {"train", add_train, "Train a project"},
            {"sample", add_sample, "Draw a picture, with or without an adapter"},
            {"export", add_export, "Write a checkpoint's adapter"},
            {"inspect", add_inspect, "Say what a file is"},
            {"runs", add_runs, "List, compare, resume and rerun past runs"},
            {"queue", add_queue, "Train several projects, one after another"},
            {"demo", add_demo, "Copy the demo project to a folder and train it"}});
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? exit_done : exit_bad_input;
  }
  return action(engine);
}

}  // namespace halftune
