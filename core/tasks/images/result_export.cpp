#include "tasks/images/result_export.h"

#include "export/lora_export.h"
#include "tasks/images/controlnet_export.h"
#include "tasks/images/embedding_export.h"
#include "tasks/images/model_export.h"

namespace halftune {

void export_diffusion_result(TaskKind task, const NamedTensors& values, const ExportRecipe& recipe,
                             const std::function<DiffusionModel()>& base, const OutputSettings& output,
                             std::int64_t step, const fs::path& path) {
  switch (task) {
    case TaskKind::lora:
      return export_lora(lora_modules(values, recipe), recipe, output, step, path);
    case TaskKind::controlnet:
      return export_controlnet(values, recipe, output, step, path);
    case TaskKind::embedding:
      return export_embedding(values, recipe, output, step, path);
    case TaskKind::full:
      return export_tuned_model(values, base(), output, step, path);
  }
}

}  // namespace halftune
