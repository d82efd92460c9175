#pragma once

#include "nn/ops/cached_attention.h"
#include "nn/ops/delta_rule.h"
#include "nn/replayed.h"

namespace halftune {

// What one block keeps of a text: either of these, or neither if it reads another block's keys.
struct BlockPast {
  PastTokens tokens;
  DeltaNetState state;
};

// What a decoder has read of one text so far, under one pass. It belongs to the caller.
struct KeyValueCache {
  std::int64_t most_tokens = INT64_MAX;  // that the caller means to read
  std::int64_t length = 0;
  std::int64_t capacity = 0;  // the length that it can reach before it must grow
  std::vector<BlockPast> blocks;
  std::unique_ptr<Replayed> step;  // reads one token, for as long as the blocks stay in place

  std::int64_t room() const { return capacity; }

  // The tensors that each token changes as a whole.
  std::vector<at::Tensor> states() const;

  // What each further token takes.
  std::int64_t bytes_for_a_token() const;

  // Whether the length may simply be lowered, since no block has let go of anything.
  bool holds_all() const;
};

// A way back to one length, for a cache that does not hold all. Its copies are on the host.
class CacheSnapshot {
 public:
  explicit CacheSnapshot(KeyValueCache& cache);

  std::int64_t length() const { return length_; }

  // The cache must not have been shorter meanwhile.
  void restore(KeyValueCache& cache) const;

 private:
  std::int64_t length_;
  std::vector<at::Tensor> copies_;
};

}  // namespace halftune
