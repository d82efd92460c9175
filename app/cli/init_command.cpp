#include "app/cli/commands.h"
#include "app/cli/follow_job.h"
#include "app/cli/terminal.h"
#include "base/strings.h"
#include "run/check_totals.h"

namespace halftune {

int init_command(const Engine& engine, const NewProject& request) {
  NewProject downloading = request;
  downloading.download = download_with_progress;
  const auto [project, report, base_reason] =
      naming_flags([&] { return create_project(engine, downloading); });
  for (const std::string& warning : report.warnings) print_warning(warning);
  if (!report.texts.empty() && request.goal != NewProject().goal)
    print_warning("--goal has no effect on a language model.");
  if (request.task == TaskKind::controlnet && request.goal != NewProject().goal)
    print_warning("--goal has no effect on a ControlNet.");
  if (!request.references.empty() && request.goal != NewProject().goal)
    print_warning("--goal has no effect on an edit LoRA.");
  const std::string examples = report.texts.empty()
                                   ? counted(image_totals(report, project.settings).own, "image")
                                   : counted(std::ssize(report.texts), example_noun(project.settings));
  print_line(
      concat("Wrote ", short_path(project.file), " for ", examples, " and ", model_line(report.model), "."));
  if (const fs::path& adapter = project.settings.model.training_adapter;
      request.model.training_adapter.empty() && !adapter.empty())
    print_line(concat("It trains with the training adapter ", adapter.string(), "."));
  if (!request.task && project.settings.task == TaskKind::dpo)
    print_line(
        "The task is dpo, which learns to prefer the chosen replies. --task lora trains on them alone.");
  if (!base_reason.empty()) print_line(base_reason);
  print_line("Next: halftune train " + path_to_type(project.file));
  return exit_done;
}

}  // namespace halftune
