#pragma once

#include "nn/cuda/arguments.h"

namespace halftune::cuda {

inline constexpr int cache_threads = 128;
inline constexpr int most_head_packs = 2;  // for a thread
inline constexpr int widest_cached_head = most_head_packs * warp_size * pack_size;

// Everything is contiguous.
struct CachedAttentionArguments {
  Array query, key, value;  // [heads, width], of the latest token
  Array keys, values;       // [ring, key heads, width], of those two types
  Array output;
  Pointer<int> place;     // of that token
  Pointer<float> shares;  // [heads, splits, width + 2]: the weighted values, their peak score and their mass
  int most_keys;          // that it sees
  int ring;
  bool stores;  // or else the latest key and value are in the cache already
  int width;
  int key_heads;
  int copies;  // query heads for each of those
  int lanes;   // threads for one key: a power of two, up to a warp
  int splits;  // of the keys that the token sees
  float scale;
};

}  // namespace halftune::cuda
