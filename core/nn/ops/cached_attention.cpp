#include "nn/ops/cached_attention.h"

#include <ATen/ATen.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "base/rounding.h"
#include "device/parallel.h"
#include "device/transfer.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/token_attention.h"
#include "nn/cuda/cached_attention.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "nn/ops/attention.h"
#include "nn/precision.h"

namespace halftune {
namespace {

const FastPart fast_cache("attention over a key-value cache", [](TrialInputs& trial) {
  std::vector<at::Tensor> results;
  for (const auto& [width, dtype, length, window] : {std::tuple(128, trial.half, 37, 0),
                                                     {20, trial.half, 85, 9},
                                                     {64, at::kFloat, 1, 0},
                                                     {512, trial.half, 5, 0}}) {
    const auto heads = trial.normal({1, 4, width}, dtype).split_with_sizes({2, 1, 1}, 1);
    PastTokens past{trial.normal({40, 1, width}, dtype), trial.normal({40, 1, width}, dtype)};
    CachePlace place{length};
    if (takes_cache_index(trial.device, width))
      place.index = uploaded(at::full({1}, length - 1, at::kInt), trial.device);
    results.insert(results.end(),
                   {cached_attention(heads[0], heads[1], heads[2], past, place, window),
                    cached_attention(heads[0], {}, {}, past, place, window), past.keys, past.values});
  }
  return results;
});

// Calls `visit` with the rows that hold some tokens, and the index among those of the first in them.
template <typename Visit>
void for_ring_rows(const at::Tensor& ring, Stretch tokens, const Visit& visit) {
  const std::int64_t first = tokens.first % ring.size(0);
  const std::int64_t before_end = std::min(tokens.count, ring.size(0) - first);
  visit(ring.narrow(0, first, before_end), 0);
  if (before_end < tokens.count) visit(ring.narrow(0, 0, tokens.count - before_end), before_end);
}

at::Tensor read_ring(const at::Tensor& ring, Stretch tokens) {
  std::vector<at::Tensor> parts;
  for_ring_rows(ring, tokens, [&](const at::Tensor& rows, std::int64_t) { parts.push_back(rows); });
  return parts.size() == 1 ? parts.front() : at::cat(parts);
}

void write_ring(const at::Tensor& ring, std::int64_t first, const at::Tensor& tokens) {
  // For one token, three of LibTorch's operations would cost more than its attention does.
  if (tokens.is_cpu() && tokens.size(0) == 1 && tokens.is_contiguous() && tokens.dtype() == ring.dtype()) {
    std::memcpy(static_cast<char*>(ring.mutable_data_ptr()) + first % ring.size(0) * tokens.nbytes(),
                tokens.const_data_ptr(), tokens.nbytes());
    return;
  }
  for_ring_rows(ring, {first, tokens.size(0)}, [&](const at::Tensor& rows, std::int64_t index) {
    rows.copy_(tokens.narrow(0, index, rows.size(0)));
  });
}

// What the last `count` tokens of a text see between them.
Stretch seen_tokens(std::int64_t length, std::int64_t count, std::int64_t window) {
  const std::int64_t seen = window > 0 ? std::min(length, window - 1 + count) : length;
  return {length - seen, seen};
}

void store_latest(at::Tensor& ring, const at::Tensor& latest, const CachePlace& place, std::int64_t window) {
  const std::int64_t count = latest.size(0);
  const std::int64_t room = std::max(place.room, place.length);
  const std::int64_t size = window > 0 ? std::min(room, window + std::max(window, count)) : room;
  if (!ring.defined() || ring.size(0) < size) {
    const at::Tensor larger = latest.new_empty({size, latest.size(1), latest.size(2)});
    const std::int64_t known = place.length - count;
    if (const std::int64_t kept = ring.defined() ? std::min(known, ring.size(0)) : 0; kept > 0)
      write_ring(larger, known - kept, read_ring(ring, {known - kept, kept}));
    ring = larger;
  }
  write_ring(ring, place.length - count, latest);
}

at::Tensor attend_on_cpu(const at::Tensor& query, const PastTokens& past, Stretch seen) {
  const std::int64_t width = query.size(2);
  const auto first_head = [&](const at::Tensor& ring) {
    return MatrixRows{ring.const_data_ptr(), width, ring.stride(0), precision_of(ring.scalar_type())};
  };
  TokenAttention attention{.heads = query.size(1),
                           .key_heads = past.keys.size(1),
                           .keys = first_head(past.keys),
                           .values = first_head(past.values),
                           .seen = seen,
                           .ring = past.keys.size(0)};
  const at::Tensor room =
      at::empty({query.numel() + attention.share_count() * attention.heads * (width + 2)}, at::kFloat);
  float* const heads = room.mutable_data_ptr<float>();
  attention.queries = heads;
  attention.shares = heads + query.numel();
  const Precision type = precision_of(query.scalar_type());
  widen_values(query.contiguous().const_data_ptr(), type, query.numel(), heads);
  in_parallel(attention.share_count(), [&](std::int64_t share) { attend_to_share(attention, share); });
  merge_shares(attention, heads);
  at::Tensor output = at::empty(query.sizes(), query.scalar_type());
  round_values(heads, query.numel(), type, output.mutable_data_ptr());
  return output;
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
  at::Tensor output = query.new_empty(
      query.sizes(), at::promote_types(at::result_type(query, past.keys), past.values.scalar_type()));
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
      .ring = static_cast<int>(past.keys.size(0)),
      .stores = key.defined(),
      .width = static_cast<int>(width),
      .key_heads = static_cast<int>(past.keys.size(1)),
      .copies = static_cast<int>(heads / past.keys.size(1)),
      .lanes = static_cast<int>(std::min<std::uint64_t>(
          std::bit_ceil<std::uint64_t>(divided_up(width, cuda::pack_size)), cuda::warp_size)),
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
  if (place.index.defined()) {
    const auto dense = [](const at::Tensor& heads) { return heads.defined() ? heads.contiguous() : heads; };
    return attend_at_index(dense(query), dense(key), dense(value), past, place.index, window);
  }
  if (key.defined()) {
    past.window = window;
    store_latest(past.keys, key, place, window);
    store_latest(past.values, value, place, window);
  }
  const Stretch seen = seen_tokens(place.length, query.size(0), window);
  if (query.is_cpu() && query.size(0) == 1 && kernels_run()) return attend_on_cpu(query, past, seen);
  return causal_attention(query, read_ring(past.keys, seen), read_ring(past.values, seen),
                          {{seen.count}, window});
}

}  // namespace halftune
