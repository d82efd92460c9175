#pragma once

#include <ATen/core/Tensor.h>

// Attention over the tokens that a decoder has read. Operands are [tokens, heads, head width], as those of
// causal_attention.
namespace halftune {

// Each is a ring, in which a token's row is its position modulo the size. Only under a window is that less
// than the text's length.
struct PastTokens {
  at::Tensor keys;
  at::Tensor values;
  std::int64_t window = 0;

  // Whether it has kept every token of a text that long.
  bool holds_all(std::int64_t length) const { return window == 0 || length <= 2 * window; }
};

// Where the latest tokens go.
struct CachePlace {
  std::int64_t length = 0;  // of the text with them
  std::int64_t room = 0;    // the length that it may reach before the rings grow again
  // Instead of both, for replayed work: one token's index, in int32 on the device. It must fit.
  at::Tensor index;
};

// Whether a place may have an index there.
bool takes_cache_index(at::Device device, std::int64_t head_width);

// Stores the latest tokens' keys and values, and attends with their queries. There is no backward pass.
// With the key and value undefined, they are those that an earlier call has stored at this place.
at::Tensor cached_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            PastTokens& past, const CachePlace& place, std::int64_t window);

}  // namespace halftune
