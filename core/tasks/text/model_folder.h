#pragma once

#include "export/export_recipe.h"
#include "export/writing.h"
#include "tasks/text/text_model.h"

// A whole language model as a transformers folder.
namespace halftune {

// All of the model's tensors, by plain names. With no dtype each keeps its own, as those do that no text
// passes through and that nothing `changes`.
PlannedTensors plan_language_model(
    const TextModel& model, std::optional<Precision> dtype,
    const std::function<bool(const std::string&)>& changes = [](const std::string&) { return false; });

// With the configuration, the tokenizer and the template. The metadata goes into each file of weights.
FolderPlan plan_model_folder(const TextModel& model, const PlannedTensors& tensors, const Metadata& metadata,
                             const std::string& remedy);

// With those values in place of the model's own. It holds one tensor at a time. Throws RunError.
void export_tuned_text_model(const TextModel& model, const NamedTensors& values, const ExportRecipe& recipe,
                             const OutputSettings& output, std::int64_t step, const fs::path& path);

}  // namespace halftune
