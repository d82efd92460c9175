#pragma once

#include "base/choices.h"
#include "nn/cpu/stretch.h"

// RMSNorm and rope over contiguous rows, each in one pass and in fp32.
namespace halftune {

struct TypedArray {
  void* values = nullptr;
  Precision type = Precision::fp32;
};

struct RmsRows {
  std::int64_t width = 0;  // a multiple of 8
  TypedArray input;        // or the result's gradient, in the backward pass
  TypedArray result;       // or the input's gradient
  // The rows at unit length, and a factor for each. The forward pass writes them if there is room, and rounds
  // to that type either way. The backward pass reads them.
  TypedArray units;
  float* factors = nullptr;
  TypedArray weight;  // optional
  float weight_offset = 0;
  float epsilon = 0;
};

void normalise_rows(const RmsRows& arrays, Stretch rows);
void normalise_rows_backward(const RmsRows& arrays, Stretch rows);

// Each row is a head.
struct TurnedRows {
  Precision type = Precision::fp32;
  std::int64_t width = 0;   // a multiple of 8
  std::int64_t turned = 0;  // of its first values: a multiple of 16
  std::int64_t heads = 0;
  std::int64_t tokens = 0;
  bool pairs_halves = false;  // or else neighbours
  float direction = 1;
  const float* cosines = nullptr;  // [tokens, turned]
  const float* sines = nullptr;
  const float* gains = nullptr;  // optional: one for each token
  const void* input = nullptr;
  void* result = nullptr;
};

void turn_rows(const TurnedRows& arrays, Stretch rows);

}  // namespace halftune
