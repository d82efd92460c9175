#include "app/cli/commands.h"
#include "app/cli/model_download.h"
#include "app/cli/terminal.h"
#include "base/strings.h"

namespace halftune {

int init_command(const Engine& engine, const NewProject& request) {
  NewProject downloading = request;
  downloading.download = download_with_progress;
  const auto [project, report] = create_project(engine, downloading);
  for (const std::string& warning : report.warnings) print_warning(warning);
  if (!report.texts.empty() && request.goal != NewProject().goal)
    print_warning("--goal has no effect on a language model.");
  print_line(concat("Wrote ", short_path(project.file), " for ", report.images.size() + report.texts.size(),
                    report.texts.empty() ? " pictures and " : " examples and ", model_line(report.model),
                    "."));
  print_line("Next: halftune train " + short_path(project.file));
  return exit_done;
}

}  // namespace halftune
