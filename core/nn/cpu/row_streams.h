#pragma once

#include "nn/cpu/lanes.h"
#include "nn/cpu/row_products.h"

// The loop that a matrix's product with a vector has, in whatever form the matrix is.
// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): registers cannot be held in a std::array.
namespace halftune {

// One core reads memory fastest in a few streams, and the CPU's own prefetching stops at each page's end.
inline constexpr int row_streams = 4;
inline constexpr std::int64_t bytes_ahead = 2048;

using StreamRows = std::array<std::int64_t, row_streams>;
using MultiplyRows = void(const MatrixRows&, const StreamRows&, const float* vector, __m256* sums);

inline void fetch_ahead(const void* place) {
  __builtin_prefetch(static_cast<const char*>(place) + bytes_ahead);
}

// Codes are bound by their decoding, which AVX-512 does for sixteen at once.
#define HALFTUNE_AVX512BW __attribute__((target("avx2,fma,f16c,avx512f,avx512bw")))

HALFTUNE_AVX512BW inline void add_halves(const __m512* wide, __m256* sums) {
#pragma GCC unroll 4
  for (int stream = 0; stream < row_streams; ++stream) {
    sums[stream] += __builtin_shufflevector(wide[stream], wide[stream], 0, 1, 2, 3, 4, 5, 6, 7) +
                    __builtin_shufflevector(wide[stream], wide[stream], 8, 9, 10, 11, 12, 13, 14, 15);
  }
}

// The masked forms, since GCC 12 warns of the undefined operand in the others.
inline constexpr __mmask16 every_lane = 0xffff;

inline bool multiplies_widely(const MatrixRows& matrix) {
  return matrix.width % 64 == 0 && __builtin_cpu_supports("avx512bw");
}

template <MultiplyRows Multiply>
HALFTUNE_AVX2 __attribute__((flatten)) void add_products_by(const MatrixRows& given, Stretch rows,
                                                            const float* vector, float factor, float* sums) {
  const MatrixRows matrix = given;
  const std::int64_t each = divided_up(rows.count, row_streams);
  for (std::int64_t row = 0; row < each; ++row) {
    StreamRows taken;
    // Past the end, the last row is computed again and never stored.
#pragma GCC unroll 4
    for (int stream = 0; stream < row_streams; ++stream)
      taken[stream] = rows.first + std::min(stream * each + row, rows.count - 1);
    __m256 own[row_streams] = {};
    Multiply(matrix, taken, vector, own);
    const __m256 halves = _mm256_hadd_ps(_mm256_hadd_ps(own[0], own[1]), _mm256_hadd_ps(own[2], own[3]));
    const __m128 totals = (_mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1)) * factor;
#pragma GCC unroll 4
    for (int stream = 0; stream < row_streams; ++stream) {
      if (stream * each + row < rows.count) sums[stream * each + row] += totals[stream];
    }
  }
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)
