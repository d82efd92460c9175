#pragma once

#include "nn/cuda/delta_rule.h"
#include "nn/cuda/rows.cuh"

namespace halftune::cuda {

inline constexpr int delta_tile = delta_chunk * delta_width;

// A head's part for one chunk, of an array in which each has `size` values.
template <typename Value>
__device__ Pointer<Value> chunk_in(const DeltaArguments& given, Pointer<Value> all, int head, int chunk,
                                   int size = delta_tile) {
  return all + (Index{head} * given.chunks + chunk) * size;
}

// How many tokens of its text come before that one.
__device__ inline int place_in_text(const DeltaArguments& given, int token) {
  if (!given.starts) return given.earlier + token;
  int low = 0;
  for (int high = given.texts; high - low > 1;) {
    const int middle = (low + high) / 2;
    (given.starts[middle] <= token ? low : high) = middle;
  }
  return token - given.starts[low];
}

// What a value head's fp16 gradients are to be multiplied by. That of the outputs then reaches 4, which
// leaves room for its sums over the tokens.
__device__ inline float gradient_unit(const DeltaArguments& given, int head) {
  return fmaxf(given.peaks[head], 1e-30F) / 4;
}

}  // namespace halftune::cuda
