// One token's attention over a cache. A block takes one head and a share of the keys, and a second kernel
// merges the shares.
#include "nn/cuda/cached_attention.h"
#include "nn/cuda/device.cuh"

namespace halftune::cuda {

inline constexpr float lowest_score = -3e38F;

// One column of a softmax's weighted values over some keys. The sum and the mass are relative to the peak.
struct PartialSoftmax {
  float sum, peak, mass;
};

template <typename Part>
__device__ PartialSoftmax merged_softmax(int count, Part part) {
  PartialSoftmax all{0, lowest_score, 0};
  for (int index = 0; index < count; ++index) {
    const PartialSoftmax own = part(index);
    const float peak = fmaxf(all.peak, own.peak);
    const float fade = __expf(all.peak - peak);
    const float weight = __expf(own.peak - peak);
    all = {all.sum * fade + own.sum * weight, peak, all.mass * fade + own.mass * weight};
  }
  return all;
}

HALFTUNE_KERNEL(attend_to_cache, CachedAttentionArguments) {
  __shared__ float sums[cache_threads * most_head_packs * pack_size];
  __shared__ float peaks[cache_threads];
  __shared__ float masses[cache_threads];
  const auto thread = static_cast<int>(threadIdx.x);
  const auto split = static_cast<int>(blockIdx.x);
  const auto head = static_cast<int>(blockIdx.y);
  const int groups = cache_threads / given.lanes;
  const auto column_of = [&](int pack) { return (pack * given.lanes + thread % given.lanes) * pack_size; };
  const Index of_head = Index{head / given.copies} * given.width;

  const int place = given.place[0];
  const int seen = least(given.most_keys, place + 1);
  const int share = (seen + given.splits - 1) / given.splits;
  const int begin = place + 1 - seen + split * share;
  const int end = least(begin + share, place + 1);

  Pack query[most_head_packs];
  HALFTUNE_UNROLL for (int pack = 0; pack < most_head_packs; ++pack) {
    const int column = column_of(pack);
    query[pack] = load_pack(given.query, Index{head} * given.width + column, given.width - column);
  }
  Pack sum[most_head_packs] = {};
  float peak = lowest_score;
  float mass = 0;
  for (int first = begin; first < end; first += groups) {
    const int token = first + thread / given.lanes;
    const Index stored = Index{token % given.ring} * given.key_heads * given.width + of_head;
    // No block reads the latest token from the cache, so none waits for the one that stores it.
    const bool latest = given.stores && token == place;
    Pack value[most_head_packs];
    float product = 0;
    HALFTUNE_UNROLL for (int pack = 0; pack < most_head_packs; ++pack) {
      const int column = column_of(pack);
      const int count = token < end ? given.width - column : 0;
      const Index from = (latest ? of_head : stored) + column;
      const PackBits key_bits = fetch_pack(latest ? given.key : given.keys, from, count);
      const PackBits value_bits = fetch_pack(latest ? given.value : given.values, from, count);
      const Pack key = unpacked(key_bits, given.keys.type);
      value[pack] = unpacked(value_bits, given.values.type);
      if (latest && head % given.copies == 0) {
        store_pack(given.keys, stored + column, count, key);
        store_pack(given.values, stored + column, count, value[pack]);
      }
      HALFTUNE_EACH(each) product += query[pack][each] * key[each];
    }
    const float score = over_warp(product, given.lanes) * given.scale;
    if (token < end) {
      const float higher = fmaxf(peak, score);
      const float fade = __expf(peak - higher);
      const float weight = __expf(score - higher);
      HALFTUNE_UNROLL for (int pack = 0; pack < most_head_packs; ++pack) {
        HALFTUNE_EACH(each) sum[pack][each] = sum[pack][each] * fade + value[pack][each] * weight;
      }
      mass = mass * fade + weight;
      peak = higher;
    }
  }

  const int group_sums = given.lanes * most_head_packs * pack_size;
  HALFTUNE_UNROLL for (int pack = 0; pack < most_head_packs; ++pack) {
    HALFTUNE_EACH(each) sums[thread / given.lanes * group_sums + column_of(pack) + each] = sum[pack][each];
  }
  peaks[thread] = peak;
  masses[thread] = mass;
  __syncthreads();
  const Pointer<float> result = given.shares + (Index{head} * given.splits + split) * (given.width + 2);
  for (int own = thread; own < given.width; own += cache_threads) {
    const PartialSoftmax all = merged_softmax(groups, [&](int group) {
      const int leader = group * given.lanes;
      return PartialSoftmax{sums[group * group_sums + own], peaks[leader], masses[leader]};
    });
    result[own] = all.sum;
    if (own == 0) {
      result[given.width] = all.peak;
      result[given.width + 1] = all.mass;
    }
  }
}

// A thread takes one column of one head.
HALFTUNE_KERNEL(merge_cache_shares, CachedAttentionArguments) {
  const auto column = static_cast<int>(threadIdx.x);
  const Index head = blockIdx.x;
  const PartialSoftmax all = merged_softmax(given.splits, [&](int split) {
    const Pointer<float> own = given.shares + (head * given.splits + split) * (given.width + 2);
    return PartialSoftmax{own[column], own[given.width], own[given.width + 1]};
  });
  store(given.output, head * given.width + column, all.sum / all.mass);
}

}  // namespace halftune::cuda
