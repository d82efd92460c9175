#pragma once

#include "nn/cuda/arguments.h"

namespace halftune::cuda {

// For one panel of the vocabulary. Each pointer has a number for each token.
struct RivalsArguments {
  Array logits;  // contiguous. They become their masses, times the cap's slopes.
  int width;
  Index first;  // of the vocabulary
  Pointer<Index> targets;
  Pointer<float> peak, mass, target_logit;
  Pointer<float> fade;  // of the earlier panels' masses, under the new peak
  float cap;            // above 0: a logit stands for cap * tanh(logit / cap)
};

}  // namespace halftune::cuda
