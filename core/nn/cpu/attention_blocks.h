#pragma once

#include "base/choices.h"
#include "nn/cpu/stretch.h"

// Attention in fp32, a block of scores at a time, so that they never leave the cache. Queries lie along the
// lanes, which spares the softmax every sum across them.
namespace halftune {

// One key head of [tokens, heads * width] arrays, with the query heads that share it, which lie side by side.
// The arrays given as void are of the one type.
struct AttentionHead {
  static constexpr std::int64_t width_unit = 8;
  static constexpr std::int64_t query_block = 48;

  Precision type = Precision::fp32;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t width = 0;  // a multiple of the unit
  std::int64_t sharers = 1;
  std::int64_t query_step = 0;  // from one token to the next
  std::int64_t key_step = 0;
  const void* query = nullptr;
  const void* key = nullptr;
  const void* value = nullptr;
  float* output = nullptr;
  float* log_sums = nullptr;  // [sharers, queries], to base 2
  // Optional, and rising. The queries are then the last tokens, and each sees from this key to its own.
  const std::int64_t* first_keys = nullptr;
};

// A head's blocks of queries are dealt out in turn, so that each share has about as many keys to see.
struct QueryShare {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

struct AttentionGradients {
  const void* output = nullptr;
  void* query = nullptr;
  // What the share's queries give these two.
  Precision key_type = Precision::fp32;
  void* key = nullptr;
  void* value = nullptr;
};

// Writes the output and the log sums of those queries.
void attend(const AttentionHead& head, QueryShare share);
void attention_gradients(const AttentionHead& head, QueryShare share, const AttentionGradients& gradients);

}  // namespace halftune
