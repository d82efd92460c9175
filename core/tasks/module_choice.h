#pragma once

#include "families/family.h"
#include "nn/precision.h"
#include "nn/tensor_io.h"
#include "project/settings.h"

// Settings that name modules, resolved against a model.
namespace halftune {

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

}  // namespace halftune
