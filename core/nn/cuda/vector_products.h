#pragma once

#include "nn/cuda/arguments.h"

namespace halftune::cuda {

// A matrix times a vector, in whole and aligned packs of one half type.
struct VectorTerm {
  Pointer<char> vector;
  Pointer<char> matrix;
  int packs;        // in a row
  int first, rows;  // of the outputs that it adds to
  float scale;
};

struct VectorProductsArguments {
  static constexpr int capacity = 4;
  static constexpr int threads = 128;
  static constexpr int rows_at_once = 2;  // in a block, which reads the vector once for them

  VectorTerm terms[capacity];  // the spare ones have no rows
  Type type;
  Array bias;  // optional
  Array output;
};

}  // namespace halftune::cuda
