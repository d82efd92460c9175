#pragma once

#include "nn/cuda/decoding.h"

namespace halftune::cuda {

// So many neighbouring columns are rotated together.
inline constexpr int rotation_group = 64;

struct RowQuantisingArguments {
  Array values;  // or else the weight
  Codes weight;  // its coding is also that of the result
  Index stride;  // between the rows
  int width;
  Array factors;  // optional, for each column
  bool rotates;
  Pointer<unsigned char> codes;
  int code_width;  // the width, or more to fill the last group with zeros
  Pointer<float> scales;
};

inline constexpr int transposed_tile = 64;

// Both sides are multiples of 16.
struct TransposingArguments {
  Pointer<unsigned char> codes, transposed;
  Pointer<float> ones;  // the result's scales
  int rows, columns;
};

// All are contiguous, and the width is a multiple of a pack.
struct RescalingArguments {
  Array sums;
  bool integers;  // the sums are int32, given as fp32
  Pointer<float> row_scales;
  Array column_scales;
  Array bias;  // optional
  Array result;
  int width;
  Index packs;
};

}  // namespace halftune::cuda
