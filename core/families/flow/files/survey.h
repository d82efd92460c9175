#pragma once

#include "families/flow/files/description.h"

// What can be said of a model that may lack a companion.
namespace halftune::flow {

ModelPart part_of(const std::string& name, const fs::path& path, const TensorTable& tensors);

// A companion's fault is that part's problem. Throws InputError for the transformer's.
ModelSummary survey(const FamilySpec& family, const ModelFiles& files, const ModelChoices& choices);

inline bool is_whole(const ModelSummary& model) {
  return std::ranges::all_of(model.parts, &std::string::empty, &ModelPart::problem);
}

// For the part "vae" or "text_encoder".
inline const Companion& usual_companion(const FamilySpec& family, std::string_view part) {
  return part == "vae" ? family.flow->vae : family.flow->text_encoder.file;
}

}  // namespace halftune::flow
