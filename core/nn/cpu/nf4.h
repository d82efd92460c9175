#pragma once

#include <array>
#include <cstdint>

// 4-bit NormalFloat, as bitsandbytes defines it. This one needs no AVX2.
namespace halftune {

inline constexpr std::int64_t nf4_block = 64;
inline constexpr std::array<float, 16> nf4_levels = {
    -1.0F,      -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
    0.0795803F, 0.1609302F,  0.2461123F,   0.33791524F, 0.44070983F,  0.562617F,    0.72295684F,   1.0F};

// The nearest level to each of a block's values, which lie between -1 and 1. A byte takes two codes, the
// first in its upper half.
void encode_nf4_block(const float* values, std::uint8_t* bytes);

}  // namespace halftune
