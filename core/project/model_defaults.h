#pragma once

#include "families/family.h"
#include "project/settings.h"

// The keys that follow the model where they are left out.
namespace halftune {

// With each of them set. `bf16` says whether the run may take that dtype.
Settings with_model_defaults(Settings settings, const ModelSummary& model, bool bf16);

// The same, with the values that an earlier run took.
Settings with_defaults_of(Settings settings, const Settings& run);

// Their part of a snapshot, as JSON text.
std::string model_defaults_text(const Settings& settings);

}  // namespace halftune
