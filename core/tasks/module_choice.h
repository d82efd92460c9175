#pragma once

#include "adapters/adapter.h"
#include "families/family.h"
#include "nn/precision.h"
#include "nn/tensor_io.h"
#include "project/settings.h"

// Settings that name modules, resolved against a model.
namespace halftune {

// The linear layers and convolutions among a model's tensors, but for those of a VAE.
std::vector<std::string> adaptable_modules(const NamedTensors& shapes);

// The modules that a pattern matches: the end of a path, or a glob. Throws InputError, which ends in the
// hint, for one of the user's own that matches nothing.
std::vector<std::string> matching_modules(std::vector<std::string> modules, const Targets& targets,
                                          const FamilySpec& family, std::string_view hint = "");

// precision.base for each component among the tensors. Only the family's first is quantised.
PrecisionPlan plan_components(const NamedTensors& tensors, const FamilySpec& family,
                              const PrecisionSettings& settings);

// Throws InputError for an override that names no module.
PrecisionPlan with_overrides(PrecisionPlan plan, const PrecisionSettings& settings,
                             const NamedTensors& tensors);

// The model that an adapter is to be trained on.
struct AdaptedModel {
  Medium medium = Medium::images;
  std::function<const StoredTensor&(const std::string& path)> weight_of;  // a layer
  std::string table;                                                      // the path of its embeddings
};

// A copy in fp32, which leaves the file out of memory.
at::Tensor weight_values(const StoredTensor& weight, bool shape_only);

// Gives the adapter a module for each of those layers that it has none for. Throws InputError if one that it
// has is of another kind than the settings'.
void add_new_modules(Adapter& adapter, const std::vector<std::string>& modules, const AdaptedModel& model,
                     const Settings& settings);

// Of adapter.rank and adapter.alpha, where every layer of a continued LoRA has kept other values.
std::vector<std::string> idle_rank_warnings(const Settings& settings, const Adapter& adapter);

}  // namespace halftune
