#include "nn/ops/fused_attention.h"

#include <ATen/ATen.h>
#include <ATen/SDPBackend.h>

#include "device/cuda_loading.h"
#include "nn/trace.h"

namespace halftune {

at::Tensor aligned_heads(const at::Tensor& heads) {
  const auto is_aligned = [](std::int64_t count) { return count % head_width_step == 0; };
  const bool suits = heads.stride(-1) == 1 && is_aligned(heads.storage_offset()) &&
                     std::ranges::all_of(heads.strides().slice(0, heads.dim() - 1), is_aligned);
  return suits ? heads : heads.clone(at::MemoryFormat::Contiguous);
}

at::Tensor repeated_heads(const at::Tensor& shared, std::int64_t heads) {
  if (shared.size(-2) == heads) return shared;
  std::vector<std::int64_t> shape = shared.sizes().vec();
  shape.insert(shape.end() - 1, heads / shared.size(-2));
  return shared.unsqueeze(-2).expand(shape).flatten(-3, -2);
}

// Only LibTorch knows for which GPUs, types and widths it has one, and a trace cannot ask.
bool has_flash_kernel(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  if (query.is_meta()) {
    constexpr std::int64_t widest = 256;
    return query.element_size() == 2 && query.size(-1) <= widest &&
           (!target_of(query.device()).is_cuda() ||
            std::ranges::all_of(cuda_support().gpus, &GpuFacts::is_ampere_or_later));
  }
  // With the key heads' count throughout, since it would refuse shared keys for other kernels' sake.
  const auto by_head = [&](const at::Tensor& tokens) {
    return (tokens.dim() == 3 ? tokens.unsqueeze(0) : tokens).slice(2, 0, key.size(-2)).transpose(1, 2);
  };
  return at::_fused_sdp_choice(by_head(query), by_head(key), by_head(value)) ==
         static_cast<std::int64_t>(at::SDPBackend::flash_attention);
}

at::Tensor traced_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            std::int64_t keys, AttentionExtras extras) {
  const at::Tensor output = at::empty_like(query);
  const std::int64_t unrounded = widened_bytes(output);
  const std::int64_t sums = target_of(query.device()).is_cpu() ? 0 : wide_bytes(query);
  return traced(output, {query, key, value},
                {.saved = {query, key, value, unrounded == 0 ? output : at::Tensor()},
                 .saved_privately = unrounded + extras.kept,
                 .backward_scratch = sums + extras.backward_scratch,
                 .work = 2 * product_work(keys, query)});
}

}  // namespace halftune
