#include "tasks/images/model_export.h"

#include "base/error.h"
#include "tasks/images/model_writer.h"

namespace halftune {

void export_tuned_model(const NamedTensors& values, const DiffusionModel& model, const OutputSettings& output,
                        std::int64_t step, const fs::path& path) {
  DiffusionModel tuned = model;
  // Whatever was guessed, it is what the model has now been trained to predict.
  tuned.prediction_guessed = false;
  PlannedTensors tensors = plan_model(tuned, output.dtype);
  for (const auto& [name, tensor] : values) {
    const auto own = tensors.find(name);
    if (own == tensors.end() || tensor.sizes() != own->second.shape) {
      throw RunError(path.string(), ": was not written: the model has no place for ", name, " of the shape ",
                     tensor.sizes(), ". Set model.path to the model that was tuned.");
    }
    own->second = planned(tensor, output.dtype);
  }
  write_model(path, tuned, tensors,
              {.format = output.format_for(Medium::images, TaskKind::full),
               .metadata = result_metadata(output, step)});
}

}  // namespace halftune
