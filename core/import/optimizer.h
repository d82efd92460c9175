#pragma once

#include "import/draft.h"

namespace halftune {

// What every trainer says about its optimizer, under whatever names.
struct OptimizerKeys {
  SourceKey name;
  KeyScope arguments;  // under the names of the Python optimizers
  SourceKey rate;
  SourceKey text_encoder_rate;
  SourceKey lora_plus;
  bool relative_step_by_default = false;  // of Adafactor
};

// Needs adapter.text_encoder to be settled. Never pairs a rate with an optimizer that it was not meant for.
// Returns whether Halftune has that very optimizer.
bool take_optimizer(Draft& draft, OptimizerKeys keys);

}  // namespace halftune
