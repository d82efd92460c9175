#include <QTemporaryDir>

#include "base/error.h"
#include "ui/common/text.h"
#include "ui/previews/step_exporter.h"

namespace halftune {
namespace {

fs::path comfy_models_folder(const fs::path& chosen, TaskKind task) {
  // In the order of TaskKind.
  constexpr std::array kinds = {"loras", "controlnet", "embeddings", "checkpoints"};
  const std::string kind = kinds.at(static_cast<std::size_t>(task));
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

}  // namespace

fs::path export_to_comfy(const Engine& engine, ExportRequest request, const fs::path& chosen) {
  Settings& settings = request.project.settings;
  settings.output.format = export_formats(Medium::images, settings.task).front();
  const fs::path folder = comfy_models_folder(chosen, settings.task);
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

}  // namespace halftune
