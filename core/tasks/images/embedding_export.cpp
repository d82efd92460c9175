#include "tasks/images/embedding_export.h"

#include "export/planned_tensors.h"
#include "formats/embedding_file.h"

namespace halftune {

ExportRecipe embedding_recipe(const std::string& token, const DiffusionModel& model) {
  ExportRecipe recipe{.metadata = model_spec(model, "textual-inversion")};
  recipe.metadata[embedding_token_key] = recipe.metadata["modelspec.trigger_phrase"] = token;
  const std::vector<std::string> names = embedding_tensor_names(model.family);
  for (std::size_t index = 0; index < names.size(); ++index) {
    recipe.kohya_names[concat(text_encoder_name(index), ".", clip_added_tokens)] = names[index];
  }
  return recipe;
}

void export_embedding(const NamedTensors& values, const ExportRecipe& recipe, const OutputSettings& output,
                      std::int64_t step, const fs::path& path) {
  PlannedTensors tensors;
  for (const auto& [source, name] : recipe.kohya_names)
    tensors[name] = planned(values.at(source), output.dtype);
  Metadata metadata = recipe.metadata;
  metadata.merge(result_metadata(output, step));
  write_planned(path, tensors, metadata);
}

}  // namespace halftune
