#include "parts/key_value_cache.h"

#include <ATen/ATen.h>

namespace halftune {
namespace {

// Those in which later tokens write over earlier ones.
std::vector<at::Tensor*> overwritten_tensors(KeyValueCache& cache) {
  std::vector<at::Tensor*> all;
  for (auto& [tokens, state] : cache.blocks) {
    if (tokens.window > 0) all.insert(all.end(), {&tokens.keys, &tokens.values});
    if (state.memory.defined()) all.insert(all.end(), {&state.memory, &state.inputs});
  }
  return all;
}

}  // namespace

std::vector<at::Tensor> KeyValueCache::states() const {
  std::vector<at::Tensor> all;
  for (const auto& [tokens, state] : blocks) {
    if (state.memory.defined()) all.insert(all.end(), {state.memory, state.inputs});
  }
  return all;
}

std::int64_t KeyValueCache::bytes_for_a_token() const {
  std::size_t bytes = 0;
  for (const auto& [tokens, state] : blocks) {
    if (tokens.keys.defined() && tokens.window == 0)
      bytes += tokens.keys[0].nbytes() + tokens.values[0].nbytes();
  }
  return static_cast<std::int64_t>(bytes);
}

bool KeyValueCache::holds_all() const {
  return std::ranges::all_of(blocks, [&](const BlockPast& block) {
    return !block.state.memory.defined() && block.tokens.holds_all(length);
  });
}

CacheSnapshot::CacheSnapshot(KeyValueCache& cache) : length_(cache.length) {
  for (const at::Tensor* tensor : overwritten_tensors(cache))
    copies_.push_back(tensor->to(at::device(at::kCPU), /*non_blocking=*/false, /*copy=*/true));
}

void CacheSnapshot::restore(KeyValueCache& cache) const {
  cache.step.reset();
  // A ring may have grown since, and the copy is then too small for the capacity.
  cache.capacity = 0;
  cache.length = length_;
  for (auto copy = copies_.begin(); at::Tensor * tensor : overwritten_tensors(cache))
    *tensor = copy++->to(at::device(tensor->device()), /*non_blocking=*/false, /*copy=*/true);
}

}  // namespace halftune
