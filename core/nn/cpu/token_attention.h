#pragma once

#include "nn/cpu/row_products.h"

// One token's attention over a cache. Threads take a share of the keys each, and the shares are then merged.
namespace halftune {

struct TokenAttention {
  const float* queries = nullptr;  // [heads, width]
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  MatrixRows keys, values;  // those of the first key head
  // The keys in view lie in a ring of so many rows.
  Stretch seen;
  std::int64_t ring = 0;
  float* shares =
      nullptr;  // [shares, heads, width + 2]: the weighted values, their peak score and their mass

  static constexpr std::int64_t keys_in_a_share = 64;
  std::int64_t share_count() const { return divided_up(seen.count, keys_in_a_share); }
};

void attend_to_share(const TokenAttention& attention, std::int64_t share);

// The output is [heads, width].
void merge_shares(const TokenAttention& attention, float* output);

}  // namespace halftune
