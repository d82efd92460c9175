#pragma once

#include <ATen/core/Tensor.h>

// What both kinds of attention know of a GPU's fused kernels. Operands are [..., tokens, heads, head width].
namespace halftune {

// They take heads whose width is a multiple of this. Any other would get LibTorch's plain attention, which
// keeps every score.
inline constexpr std::int64_t head_width_step = 8;

// A view stays one, unless the kernels cannot read it sixteen bytes at a time.
at::Tensor aligned_heads(const at::Tensor& heads);

// With each key head once for each query head that shares it.
at::Tensor repeated_heads(const at::Tensor& shared, std::int64_t heads);

bool has_flash_kernel(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value);

// For a batch with no mask, by the fastest kernel that the GPU has. Undefined where the plain path is taken.
at::Tensor fastest_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value);

// What a kernel takes beyond its usual, in bytes.
struct AttentionExtras {
  std::int64_t kept = 0;
  std::int64_t backward_scratch = 0;
};

// In a trace, what one takes, for queries that each see so many keys.
at::Tensor traced_attention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                            std::int64_t keys, AttentionExtras extras = {});

}  // namespace halftune
