#pragma once

#include "nn/precision.h"
#include "nn/tensor_io.h"
#include "project/settings.h"

// Settings that name modules, resolved against a model.
namespace halftune {

// The modules that a pattern matches: the end of a path, or a glob. Throws InputError, which ends in the
// hint, for one of the user's own that matches nothing.
std::vector<std::string> matching_modules(std::vector<std::string> modules, const Targets& targets,
                                          const std::vector<std::string>& preset_patterns,
                                          std::string_view hint);

// Throws InputError, which ends in the hint, for an override that names no module.
PrecisionPlan with_overrides(PrecisionPlan plan, const PrecisionSettings& settings,
                             const NamedTensors& tensors, std::string_view hint);

}  // namespace halftune
