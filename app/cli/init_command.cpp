#include <algorithm>

#include "app/cli/commands.h"
#include "app/cli/terminal.h"
#include "base/error.h"
#include "project/project_template.h"

namespace halftune {
namespace {

fs::path whole_path(const fs::path& path) {
  if (path.empty()) return path;
  const fs::path whole = fs::absolute(path).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

std::string adapter_name(const fs::path& folder) {
  std::string name = folder.filename().string();
  std::ranges::replace_if(
      name, [](char letter) { return std::string_view("<>:\"\\|?*").find(letter) != std::string::npos; },
      '_');
  return name.empty() || name.starts_with('.') ? OutputSettings().name : name;
}

}  // namespace

int init_command(const Engine& engine, const InitArguments& arguments) {
  const fs::path folder = whole_path(arguments.folder);
  Project project{.file = folder / project_file_name};
  if (fs::exists(project.file)) {
    throw InputError(project.file.string(), ": already exists. Edit it, or name another folder.");
  }
  Settings& settings = project.settings;
  settings.task = arguments.task;
  settings.model.path = whole_path(arguments.model);
  settings.model.vae = whole_path(arguments.vae);
  settings.datasets = {{whole_path(arguments.data), arguments.trigger}};
  settings.output.dir = folder / settings.output.dir;
  settings.output.name = adapter_name(folder);

  const CheckReport report = engine.check(project, {});
  settings.train.resolution = report.model.resolution;
  // About a hundred looks at each picture, within what a LoRA usually needs.
  settings.train.steps = std::clamp<std::int64_t>(100 * std::ssize(report.images), 1000, 3000);
  if (!arguments.trigger.empty()) settings.preview.prompts = {arguments.trigger};
  write_atomically(project.file, project_text(settings, folder));

  for (const std::string& warning : report.warnings) print_warning(warning);
  print_line(concat("Wrote ", short_path(project.file), " for ", report.images.size(), " pictures and ",
                    model_line(report.model), "."));
  print_line("Next: halftune train " + short_path(project.file));
  return exit_done;
}

}  // namespace halftune
