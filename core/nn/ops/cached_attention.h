#pragma once

#include <ATen/core/Tensor.h>

// Attention over the tokens that a decoder has read. Operands are [tokens, heads, head width], as those of
// causal_attention.
namespace halftune {

// Each has room for more tokens than it holds.
struct PastTokens {
  at::Tensor keys;
  at::Tensor values;
};

// Where the latest tokens go.
struct CachePlace {
  std::int64_t length = 0;  // of the text with them
  std::int64_t room = 0;    // to grow to, if they do not fit
  // Instead of both, for replayed work: one token's index, in int32 on the device. It must fit.
  at::Tensor index;
};

// Whether a place may have an index there.
bool takes_cache_index(at::Device device, std::int64_t head_width);

// Stores the latest tokens' keys and values, and attends with their queries. There is no backward pass.
at::Tensor cached_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            PastTokens& past, const CachePlace& place, std::int64_t window);

}  // namespace halftune
