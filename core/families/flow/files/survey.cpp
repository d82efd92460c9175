#include "families/flow/files/survey.h"

#include "families/flow/files/flow_files.h"
#include "formats/tensor_totals.h"

namespace halftune::flow {

ModelPart part_of(const std::string& name, const fs::path& path, const TensorTable& tensors) {
  return {name, path, parameter_count(tensors), storage_name(tensors)};
}

ModelSummary survey(const FamilySpec& family, const ModelFiles& files, const ModelChoices& choices) {
  const StoredTransformer transformer = open_transformer(family, files);
  std::vector<std::string> unshown;
  ModelSummary summary = summary_of(family, variant_of(family, transformer, choices, unshown));
  summary.parts = {part_of(transformer_name, transformer.origin, transformer.tensors)};
  const auto add = [&](const std::string& name, const auto& open) {
    try {
      const auto stored = open();
      summary.parts.push_back(part_of(name, stored.origin, stored.tensors));
    } catch (const InputError& error) {
      summary.parts.push_back({.name = name, .problem = error.what()});
    }
  };
  add("vae", [&] { return open_vae_companion(family, files, choices.vae); });
  add("text_encoder",
      [&] { return open_text_companion(family, files, choices.text_encoder, transformer.config); });
  return summary;
}

}  // namespace halftune::flow
