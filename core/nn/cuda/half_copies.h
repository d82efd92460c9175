#pragma once

#include "nn/cuda/arguments.h"

namespace halftune::cuda {

// Fills some whole rows of a matrix with a smaller one, and with zeros beside and below it.
struct PaddedCopy {
  Array source, target;
  int rows, columns;
  int target_rows, target_columns;  // the columns are whole packs
  int first_column;                 // the start of a pack
};

struct HalfCopiesArguments {
  static constexpr int capacity = 72;
  PaddedCopy copies[capacity];
};

}  // namespace halftune::cuda
