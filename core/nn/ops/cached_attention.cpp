#include "nn/ops/cached_attention.h"

#include <ATen/ATen.h>

#include <bit>
#include <cmath>

#include "base/rounding.h"
#include "device/transfer.h"
#include "nn/cuda/cached_attention.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "nn/ops/attention.h"

namespace halftune {
namespace {

const FastPart fast_cache("attention over a key-value cache", [](TrialInputs& trial) {
  std::vector<at::Tensor> results;
  for (const auto& [width, dtype, length, window] :
       {std::tuple(128, trial.half, 37, 0), {20, trial.half, 40, 9}, {64, at::kFloat, 1, 0}}) {
    const auto heads = trial.normal({1, 4, width}, dtype).split_with_sizes({2, 1, 1}, 1);
    PastTokens past{trial.normal({40, 1, width}, dtype), trial.normal({40, 1, width}, dtype)};
    CachePlace place{length};
    if (takes_cache_index(trial.device, width))
      place.index = uploaded(at::full({1}, length - 1, at::kInt), trial.device);
    results.insert(results.end(), {cached_attention(heads[0], heads[1], heads[2], past, place, window),
                                   past.keys, past.values});
  }
  return results;
});

at::Tensor appended(at::Tensor& store, const at::Tensor& latest, const CachePlace& place) {
  const std::int64_t known = place.length - latest.size(0);
  if (!store.defined() || store.size(0) < place.length) {
    const at::Tensor larger = latest.new_empty({place.room, latest.size(1), latest.size(2)});
    if (known > 0) larger.slice(0, 0, known).copy_(store.slice(0, 0, known));
    store = larger;
  }
  store.slice(0, known, place.length).copy_(latest);
  return store.slice(0, 0, place.length);
}

at::Tensor attend_at_index(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                           const PastTokens& past, const at::Tensor& index, std::int64_t window) {
  using cuda::array_of;
  // With a model's heads, that is enough blocks for any GPU.
  constexpr std::int64_t most_splits = 32;
  constexpr std::int64_t keys_for_a_block = 32;
  const std::int64_t heads = query.size(1);
  const std::int64_t width = query.size(2);
  const std::int64_t most_keys = window > 0 ? std::min(window, past.keys.size(0)) : past.keys.size(0);
  const std::int64_t splits = std::min(divided_up(most_keys, keys_for_a_block), most_splits);
  const at::Tensor shares = query.new_empty({heads, splits, width + 2}, at::kFloat);
  at::Tensor output =
      query.new_empty(query.sizes(), at::promote_types(at::result_type(query, key), value.scalar_type()));
  const cuda::CachedAttentionArguments arguments{
      .query = array_of(query),
      .key = array_of(key),
      .value = array_of(value),
      .keys = array_of(past.keys),
      .values = array_of(past.values),
      .output = array_of(output),
      .place = cuda::pointer_to<int>(index),
      .shares = cuda::pointer_to<float>(shares),
      .most_keys = static_cast<int>(most_keys),
      .width = static_cast<int>(width),
      .key_heads = static_cast<int>(key.size(1)),
      .copies = static_cast<int>(heads / key.size(1)),
      .lanes = static_cast<int>(std::bit_ceil<std::uint64_t>(divided_up(width, cuda::pack_size))),
      .splits = static_cast<int>(splits),
      .scale = 1 / std::sqrt(static_cast<float>(width))};
  cuda::launch({"cached_attention", "attend_to_cache"}, query.device(),
               {.x = splits, .y = heads, .threads = cuda::cache_threads}, arguments);
  cuda::launch({"cached_attention", "merge_cache_shares"}, query.device(), {.x = heads, .threads = width},
               arguments);
  return output;
}

}  // namespace

bool takes_cache_index(at::Device device, std::int64_t head_width) {
  return head_width <= cuda::widest_cached_head && fast_cache.runs_on(device);
}

at::Tensor cached_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            PastTokens& past, const CachePlace& place, std::int64_t window) {
  if (place.index.defined())
    return attend_at_index(query.contiguous(), key.contiguous(), value.contiguous(), past, place.index,
                           window);
  return causal_attention(query, appended(past.keys, key, place), appended(past.values, value, place),
                          {{place.length}, window});
}

}  // namespace halftune
