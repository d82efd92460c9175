#include "ui/previews/step_exporter.h"

#include <QDir>
#include <QTemporaryDir>

#include "base/error.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

std::string comfy_kind(const Engine& engine, const Settings& settings) {
  // A flow model's file holds only the transformer.
  const FamilySpec* family = settings.task == TaskKind::full ? engine.family(settings.model) : nullptr;
  if (family != nullptr && family->flow) return "diffusion_models";
  // In the order of TaskKind.
  constexpr std::array kinds = {"loras", "controlnet", "embeddings", "checkpoints"};
  return kinds.at(static_cast<std::size_t>(settings.task));
}

fs::path comfy_models_folder(const fs::path& chosen, const std::string& kind) {
  for (const char* below : {"ComfyUI/models", "models", ""}) {
    if (fs::is_directory(chosen / below / kind)) return chosen / below / kind;
  }
  // Also Lora, ControlNet and the like.
  const auto is_of_kind = [&](const fs::path& folder) {
    return ascii_lower(folder.filename().string()).starts_with(kind.substr(0, kind.size() - 1));
  };
  const fs::path parent = chosen.parent_path();
  if (fs::is_directory(chosen) && (is_of_kind(chosen) || is_of_kind(parent))) return chosen;
  for (const fs::path& above : {parent, parent.parent_path()}) {
    if (above.filename() == "models" && fs::is_directory(above / kind)) return above / kind;
  }
  throw InputError(chosen.string(), ": has no models/", kind,
                   " folder. Choose the folder that ComfyUI is installed in.");
}

constexpr const char* export_topic = "export";

// Writes the step as one new file, into ComfyUI's folder for its task. `chosen` is any folder on the way down
// to that one, or to another of ComfyUI's models. Throws InputError or RunError.
fs::path export_to_comfy(const Engine& engine, ExportRequest request, const fs::path& chosen) {
  Settings& settings = request.project.settings;
  settings.output.format = export_formats(Medium::images, settings.task).front();
  const fs::path folder = comfy_models_folder(chosen, comfy_kind(engine, settings));
  const auto free_name = [&] {
    return first_free_path(folder / concat(settings.output.name, "-step", *request.step), ".safetensors");
  };
  if (!exports_folder(*settings.output.format, settings.task)) {
    request.out = free_name();
    return engine.export_adapter(request);
  }
  // Of a folder, ComfyUI takes only the weights. On the same disk, they need not be copied.
  const QTemporaryDir scratch(to_qt(folder / ".halftune-XXXXXX"));
  if (!scratch.isValid())
    throw RunError(folder.string(), ": cannot be written to: ", scratch.errorString().toStdString());
  request.out = to_path(scratch.filePath("export"));
  const fs::path weights = engine.export_adapter(request) / "diffusion_pytorch_model.safetensors";
  fs::path file = free_name();
  fs::rename(weights, file);
  return file;
}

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
