#pragma once

#include "nn/cuda/arguments.h"

namespace halftune::cuda {

// The operands may be columns of a wider matrix, and their gradients lie as they do.
struct GatingArguments {
  Array gate, value;
  Array product;  // or its gradient, if the next two are given
  Array for_gate, for_value;
  Index stride;  // between the operands' rows
  Index product_stride;
  int width;
  Index packs;  // of all the rows
  bool gelu;    // or else SiLU
};

}  // namespace halftune::cuda
