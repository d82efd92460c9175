#include "app/cli/command_line.h"

#include "app/cli/commands.h"
#include "app/cli/output.h"
#include "app/cli/terminal.h"

namespace halftune {
namespace {

Action add_init(CLI::App& command) {
  const auto arguments = std::make_shared<NewProject>();
  command.add_option("DIR", arguments->folder, "The project's folder")->required();
  command.add_option("--model", arguments->model.path, model_help)->required();
  command.add_option("--data", arguments->data, "A folder of images, or a file or folder of text")
      ->required();
  command.add_option("--trigger", arguments->trigger, "The words that will call up the subject");
  add_companions(command, arguments->model);
  command.add_option("--training-adapter", arguments->model.training_adapter,
                     "As model.training_adapter; default: the usual one, where the model needs it");
  add_choice<Goal>(command, "--goal", arguments->goal, "What the images have in common; default: character");
  add_choice<TaskKind>(command, "--task", arguments->task,
                       "What to train; default: lora, or dpo for records with chosen and rejected");
  command.add_option("--encoding", arguments->encoding, "As dataset.encoding, for text that is not UTF-8");
  command.add_option("--controls", arguments->controls,
                     "A ControlNet's control images; default: Canny edges");
  command.add_option("--references", arguments->references,
                     "For an edit LoRA: a folder of the images before the edit, named as those in --data");
  command.add_option("--class-prompt", arguments->class_prompt,
                     "For DreamBooth: what kind of thing the subject is, such as \"a dog\"");
  command.add_option("--class-pictures", arguments->regularization_images,
                     "A folder of regularization images; default: the model generates some");
  add_chat_template(command, arguments->model.chat_template);
  return [arguments](const Engine& engine) { return init_command(engine, *arguments); };
}

Action add_import(CLI::App& command) {
  const auto arguments = std::make_shared<ImportArguments>();
  ImportRequest& request = arguments->request;
  command.add_option("CONFIG", request.config, "Another trainer's settings, or a LoRA")->required();
  command.add_option("DIR", arguments->folder, "The project's folder; default: named after CONFIG");
  command.add_option("--model", request.model, "In place of the model that CONFIG names");
  command.add_option("--data", request.data, "In place of the images that CONFIG names");
  command.add_flag("--json", arguments->json, "Print one JSON object, with every key");
  return [arguments](const Engine&) { return import_command(*arguments); };
}

Action add_check(CLI::App& command) {
  const auto project = std::make_shared<ProjectArguments>();
  add_project(command, *project);
  const auto processes = std::make_shared<std::int64_t>(1);
  command.add_option("--processes", *processes, "For a run on that many GPUs, or CPU processes")
      ->type_name("N")
      ->check(CLI::Range(1, most_local_processes).description(""));
  const CLI::Option* json = command.add_flag("--json")->description("Print one JSON object");
  return [project, processes, json](const Engine& engine) {
    return check_command(engine, *project, *processes, json->count() > 0);
  };
}

Action add_train(CLI::App& command) {
  const auto arguments = std::make_shared<TrainArguments>();
  add_project(command, arguments->project);
  command.add_flag("--resume", arguments->resume, "Resume from the newest checkpoint");
  command.add_option("--stop-after", arguments->stop_after, "Save and stop after this step")
      ->type_name("STEP")
      ->check(CLI::Range(std::int64_t{0}, INT64_MAX).description(""));
  command.add_option("--processes", arguments->processes, "Train on that many GPUs, or CPU processes")
      ->type_name("N")
      ->check(CLI::Range(1, most_local_processes).description(""));
  CLI::Option* meeting = command.add_option("--meeting-file", arguments->meeting_file)->group("");
  command.add_option("--rank", arguments->rank)->group("")->needs(meeting);
  command.add_option("--job", arguments->job)->group("");
  command.add_flag("--json", arguments->json, "Print one JSON event a line");
  return [arguments](const Engine& engine) { return train_command(engine, *arguments); };
}

Action add_export(CLI::App& command) {
  const auto arguments = std::make_shared<ExportArguments>();
  add_project(command, arguments->project);
  command.add_option("--step", arguments->step, "The saved step; default: the newest");
  add_choice<ExportFormat>(command, "--format", arguments->format, "As output.format, which is the default");
  command.add_option("--out", arguments->out, "The file or folder to write; default: in the output folder");
  return [arguments](const Engine& engine) { return export_command(engine, *arguments); };
}

Action add_inspect(CLI::App& command) {
  const auto path = std::make_shared<fs::path>();
  command.add_option("FILE", *path, "A model, LoRA, ControlNet or embedding, or any other file of tensors")
      ->required();
  const CLI::Option* json = command.add_flag("--json")->description("Print one JSON object");
  return [path, json](const Engine& engine) { return inspect_command(engine, *path, json->count() > 0); };
}

Action add_demo(CLI::App& command) {
  const auto arguments = std::make_shared<TrainArguments>();
  command.add_option("DIR", arguments->project.path,
                     "The folder; default: halftune-demo, halftune-demo-2, ...");
  add_overrides(command, arguments->project);
  command.add_flag("--headless")->description("Train in the console, whether or not there is a display");
  command.add_flag("--json", arguments->json, "Print one JSON event a line");
  CLI::Option* text =
      command.add_flag("--text")->description("The language model's demo, which downloads 270 MB");
  const auto example = std::make_shared<std::string>();
  command.add_option("--example", *example, "Another way to train the image demo's model")
      ->check(CLI::IsMember({"controlnet", "dreambooth", "embedding", "full"}))
      ->excludes(text);
  return [arguments, text, example](const Engine& engine) {
    return demo_command(engine, *arguments, text->count() > 0 ? Medium::text : Medium::images, *example);
  };
}

}  // namespace

int run_command_line(const Engine& engine, int argc, char** argv) {
  CLI::App app(concat("Halftune fine-tunes an image model (", family_titles(Medium::images),
                      ") or a language model (", family_titles(Medium::text), ")."),
               "halftune");
  app.set_version_flag("--version", "halftune " HALFTUNE_VERSION);
  const CLI::Option* describe = app.add_flag("--describe-commands")->group("");
  const Action action = add_subcommands(
      app,
      {{"init", add_init,
        "Write a commented project file, with presets for the task, the goal and the model"},
       {"import", add_import, "Turn another trainer's settings into a project"},
       {"caption", add_caption, "Write a caption beside each image in a folder"},
       {"check", add_check, "Report the model, the data, the memory and any problem, and train nothing"},
       {"train", add_train, "Train a project"},
       {"sample", add_sample, "Generate an image or a text, with or without a LoRA"},
       {"grid", add_grid, "Write a contact sheet of a run's saved steps at several strengths"},
       {"chat", add_chat, "Talk to a language model, with or without a LoRA"},
       {"export", add_export, "Write a saved step for other programs"},
       {"merge", add_merge, "Write a model with LoRAs merged in"},
       {"inspect", add_inspect, "Say what a file is"},
       {"gpu-check", add_gpu_check, "Check that a model samples and trains on this GPU, and print a report"},
       {"runs", add_runs, "List, compare, resume and rerun past runs"},
       {"queue", add_queue, "Train several projects, one after another"},
       {"demo", add_demo, "Copy the demo project to a folder and train it"}});
  add_help_details(app, app.get_name());
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::ostringstream help;
    std::ostringstream complaint;
    const int status = app.exit(error, help, complaint) == 0 ? exit_done : exit_bad_input;
    write_to(Stream::out, help.str());
    write_to(Stream::errors, printable(complaint.str()));
    return status;
  }
  if (describe->count() == 0) return action(engine);
  print_line(describe_command(app).dump());
  return exit_done;
}

}  // namespace halftune
