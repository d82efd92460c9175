#pragma once

#include "nn/cpu/stretch.h"

namespace halftune {

// One panel of the vocabulary, for nn/ops/cross_entropy.cpp. The other arrays have a number for each token.
struct RivalRows {
  float* logits = nullptr;  // contiguous. They become their masses, times the cap's slopes.
  std::int64_t width = 0;
  std::int64_t first = 0;  // of the vocabulary
  const std::int64_t* targets = nullptr;
  float *peak = nullptr, *mass = nullptr, *target_logit = nullptr;
  float* fade = nullptr;  // of the earlier panels' masses, under the new peak
  float cap = 0;          // above 0: a logit stands for cap * tanh(logit / cap)
};

void add_rivals(const RivalRows& arrays, Stretch tokens);

}  // namespace halftune
