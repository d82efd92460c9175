#include "app/cli/command_line.h"
#include "app/cli/follow_job.h"
#include "results/grid.h"
#include "results/temporary_folder.h"
#include "run/check_totals.h"

namespace halftune {
namespace {

struct GridArguments {
  ProjectArguments project;
  std::string steps;
  std::string strengths;
  std::optional<std::string> prompt;
  std::optional<std::int64_t> seed;
  fs::path image;
  fs::path out;
};

// As the run's first preview has it.
std::string first_prompt(const Engine& engine, const Project& project, const std::stop_token& stop) {
  const std::vector<std::string>& prompts = project.settings.preview.prompts;
  if (!prompts.empty()) return prompts.front();
  for (const CheckedImage& image : engine.check(project, stop).images) {
    if (!image.held_out && !image.prior) return image.caption;
  }
  throw InputError("The project has no preview prompt. Give --prompt.");
}

TrialControl grid_control(const GridArguments& arguments, const Settings& settings,
                          std::vector<std::int64_t> steps) {
  const std::string source = preview_source(settings);
  if (source.empty()) {
    if (!arguments.image.empty()) throw InputError("--image is only for a ControlNet or an edit LoRA.");
    return {};
  }
  if (!arguments.image.empty())
    return {arguments.image,
            trains_on_edges(settings) ? TrialControl::Kind::edges : TrialControl::Kind::as_it_is};
  steps.push_back(0);
  for (const std::int64_t step : steps) {
    const fs::path preview = output_folder(settings, Medium::images).preview(step, 0);
    if (fs::exists(preview)) return {preview};
  }
  throw InputError("The run has no preview to take the ", source, " from. Give one with --image.");
}

fs::path sheet_path(const fs::path& out, const OutputFolder& output) {
  if (out.empty()) return first_free_path(output.folder / "previews" / (output.name + "-sheet"), ".png");
  require_extension(out, ".png");
  require_writable_folder(fs::absolute(out).parent_path());
  if (fs::is_directory(out)) throw InputError("--out: ", out.string(), " is a folder. Name a file.");
  return out;
}

int grid_command(const Engine& engine, const GridArguments& arguments) {
  TrialRequest trial;
  trial.project = arguments.project.load();
  const Settings& settings = trial.project.settings;
  if (engine.medium(settings) == Medium::text)
    throw InputError("A grid is of images. Compare a language model's steps with halftune chat.");
  const OutputFolder output = output_folder(settings, Medium::images);
  const std::vector<std::int64_t> saved = saved_steps(output);
  if (saved.empty())
    throw InputError(output.folder.string(), ": has no saved step named \"", output.name, "\". Train first.");
  if (!has_strength(settings.task) && !arguments.strengths.empty())
    throw InputError("--strengths: the ", result_noun(settings.task), " has no strength. Remove it.");
  const GridAxes axes = parse_grid_axes(arguments.steps, arguments.strengths, saved, settings.task);
  const fs::path out = sheet_path(arguments.out, output);
  trial.control = grid_control(arguments, settings, saved);
  trial.seed = arguments.seed.value_or(settings.preview.seed);
  download_with_progress(settings.model);

  const auto job = [&](Channel& channel) {
    trial.prompt =
        arguments.prompt ? *arguments.prompt : first_prompt(engine, trial.project, channel.stop_token());
    const Grid grid(engine, trial, axes);
    const TemporaryFolder scratch;
    std::vector<fs::path> files;
    while (files.size() < axes.size()) files.push_back(scratch.path() / concat(files.size(), ".png"));
    grid.generate(files, channel, [](std::size_t) {});
    save_png(grid.sheet(files), out);
    return FinishedEvent{.exported = out};
  };
  return finished_or_failed(follow_job(job, Reporting::console));
}

}  // namespace

Action add_grid(CLI::App& command) {
  const auto arguments = std::make_shared<GridArguments>();
  add_project(command, arguments->project);
  command.add_option("--steps", arguments->steps, "Saved steps; default: up to eight, evenly spread")
      ->type_name("A,B,...");
  command.add_option("--strengths", arguments->strengths, concat("Default: ", usual_strengths))
      ->type_name("X,Y,...");
  command.add_option("--prompt", arguments->prompt, "Default: that of the first preview");
  command.add_option("--seed", arguments->seed, "Default: preview.seed")
      ->check(CLI::Range(std::int64_t{0}, INT64_MAX).description(""));
  command.add_option("--image", arguments->image,
                     "A ControlNet's control or an edit's reference; default: that of the first preview");
  command.add_option("--out", arguments->out, "A PNG file; default: NAME-sheet.png among the previews");
  return [arguments](const Engine& engine) { return grid_command(engine, *arguments); };
}

}  // namespace halftune
