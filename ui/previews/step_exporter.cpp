#include "ui/previews/step_exporter.h"

#include <QDir>

#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* export_topic = "export";

}  // namespace

void StepExporter::announce(const QString& text, const fs::path& file, std::vector<Choice> more) {
  more.insert(more.begin(), {"Open the folder", [file] { open_outside(file.parent_path()); }});
  studio_.notices.post({export_topic, Mood::good, text + readable_path(file), more});
}

void StepExporter::export_step(Project project, std::int64_t step, ExportFormat format) {
  project.settings.output.format = format;
  const fs::path suggestion =
      OutputFolder{to_path(QDir::homePath()), project.settings.output.name, format, project.settings.task}
          .step_export(step);
  choose_new_file(
      parent_, "Export step " + readable_count(step), suggestion,
      export_extension(format, project.settings.task), [this, step, format, project](const fs::path& out) {
        writer_.append(
            [&engine = studio_.engine, project, step, out] {
              return engine.export_adapter({project, step, out});
            },
            [this](const fs::path& file) { announce("Exported to ", file); },
            [this, project, step, format](const QString& problem) {
              studio_.notices.post({.topic = export_topic,
                                    .text = problem,
                                    .ways_forward = {{"Choose another place", [this, project, step, format] {
                                                        export_step(project, step, format);
                                                      }}}});
            });
      });
}

void StepExporter::copy_to_comfy(std::int64_t step) {
  const ExportRequest request{studio_.run.log().project, step};
  const fs::path folder = studio_.preferences.comfy_folder();
  folder.empty() ? choose_comfy_folder(request) : copy_into(request, folder);
}

void StepExporter::choose_comfy_folder(const ExportRequest& request) {
  choose_folder(parent_, "Where is ComfyUI?",
                [this, request](const fs::path& folder) { copy_into(request, folder); });
}

void StepExporter::copy_into(const ExportRequest& request, const fs::path& folder) {
  const Choice elsewhere{"Choose another folder", [this, request] { choose_comfy_folder(request); }};
  const bool is_word = request.project.settings.task == TaskKind::embedding;
  writer_.append(
      [&engine = studio_.engine, request, folder] { return export_to_comfy(engine, request, folder); },
      [this, folder, elsewhere, is_word](const fs::path& file) {
        studio_.preferences.set_comfy_folder(folder);
        announce(is_word ? "Write embedding:" + to_qt(file.stem()) + " in a ComfyUI prompt to use "
                         : "Press R in ComfyUI to see ",
                 file, {elsewhere});
      },
      [this, elsewhere](const QString& problem) {
        studio_.notices.post({.topic = export_topic, .text = problem, .ways_forward = {elsewhere}});
      });
}

}  // namespace halftune
