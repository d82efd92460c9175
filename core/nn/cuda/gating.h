#pragma once

#include "nn/cuda/rows.h"

namespace halftune::cuda {

enum class Gate { silu, gelu, gelu_tanh, sigmoid };

// Each is a matrix, or columns of a wider one.
struct GatingArguments {
  Rows gate, value;
  Rows product;  // or its gradient, if the next two are given
  Rows for_gate, for_value;
  int width;
  Index packs;  // of all the rows
  Gate activation;
};

}  // namespace halftune::cuda
