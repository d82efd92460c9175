#pragma once

#include "base/choices.h"
#include "nn/cpu/stretch.h"

// RMSNorm and rope over contiguous rows of one type, each in one pass, in fp32 and with one rounding.
namespace halftune {

struct RmsRows {
  Precision type = Precision::fp32;
  std::int64_t width = 0;  // a multiple of 8
  const void* input = nullptr;
  // If set, the input is the normalised rows, the factors are read, and the result is the rows' gradient.
  const void* gradient = nullptr;
  float* factors = nullptr;  // one for each row
  void* result = nullptr;
  float epsilon = 0;
};

void normalise_rows(const RmsRows& arrays, Stretch rows);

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
