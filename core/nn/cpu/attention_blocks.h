#pragma once

#include "base/choices.h"
#include "nn/cpu/stretch.h"

// Attention in fp32, a block of scores at a time, so that they never leave the cache. Queries lie along the
// lanes, which spares the softmax every sum across them.
namespace halftune {

// One head of [tokens, heads * width] arrays. Those given as void are of the one type.
struct AttentionHead {
  static constexpr std::int64_t width_unit = 8;
  static constexpr std::int64_t query_block = 48;

  Precision type = Precision::fp32;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t width = 0;  // a multiple of the unit
  std::int64_t token_step = 0;
  const void* query = nullptr;
  const void* key = nullptr;
  const void* value = nullptr;
  float* output = nullptr;
  float* log_sums = nullptr;  // one for each query, to base 2
};

struct AttentionGradients {
  const void* output = nullptr;
  void* query = nullptr;
  void* key = nullptr;
  void* value = nullptr;
};

// Writes the output and the log sums of those queries.
void attend(const AttentionHead& head, Stretch queries);
void attention_gradients(const AttentionHead& head, const AttentionGradients& gradients);

}  // namespace halftune
