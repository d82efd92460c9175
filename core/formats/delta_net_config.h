#pragma once

#include <cstdint>

namespace halftune {

// A gated delta-net. Each key head serves value_heads / key_heads consecutive value heads.
struct DeltaNetConfig {
  std::int64_t key_heads = 0;
  std::int64_t value_heads = 0;
  std::int64_t key_width = 0;  // of one head, as the next is
  std::int64_t value_width = 0;
  std::int64_t taps = 0;  // of the causal convolution

  // Of all the heads' queries, keys and values, which the convolution mixes over time.
  std::int64_t channels() const { return 2 * key_heads * key_width + value_heads * value_width; }
};

}  // namespace halftune
