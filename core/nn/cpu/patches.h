#pragma once

#include <algorithm>
#include <memory>

#include "nn/cpu/lanes.h"
#include "nn/cpu/stretch.h"

// The innermost product of every kernel: fp32 operands that are already in the cache.
// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): registers cannot be held in a std::array.
namespace halftune {

// Uninitialised values that start on a cache line.
class Scratch {
 public:
  explicit Scratch(std::int64_t count)
      : lines_(std::make_unique_for_overwrite<Line[]>(divided_up(count, 2 * lanes))) {}
  float* data() const { return reinterpret_cast<float*>(lines_.get()); }

 private:
  struct alignas(64) Line {
    float values[2 * lanes];
  };
  std::unique_ptr<Line[]> lines_;
};

// sums[rows, columns] gains, or becomes, left[rows, depth] * right[depth, columns]. Steps are in elements.
struct CachedProduct {
  const float* left = nullptr;
  std::int64_t left_row_step = 0;
  std::int64_t left_depth_step = 1;
  const float* right = nullptr;
  std::int64_t right_step = 0;
  float* sums = nullptr;
  std::int64_t sums_step = 0;
  std::int64_t depth = 0;
  bool adds = true;
};

// A patch of sums fills at most 12 of the 16 registers.
template <std::int64_t Rows, std::int64_t Vectors>
HALFTUNE_AVX2 void multiply_patch(const CachedProduct& product, std::int64_t top, std::int64_t side) {
  const std::int64_t row_step = product.left_row_step;
  const float* left = product.left + top * row_step;
  const float* right = product.right + side;
  __m256 patch[Rows * Vectors] = {};
#pragma GCC unroll 4
  for (std::int64_t remaining = product.depth; remaining > 0; --remaining) {
    __m256 line[Vectors];
#pragma GCC unroll 3
    for (std::int64_t vector = 0; vector < Vectors; ++vector)
      line[vector] = _mm256_loadu_ps(right + vector * lanes);
#pragma GCC unroll 6
    for (std::int64_t row = 0; row < Rows; ++row) {
      const __m256 factor = _mm256_set1_ps(left[row * row_step]);
#pragma GCC unroll 3
      for (std::int64_t vector = 0; vector < Vectors; ++vector)
        patch[row * Vectors + vector] = _mm256_fmadd_ps(factor, line[vector], patch[row * Vectors + vector]);
    }
    left += product.left_depth_step;
    right += product.right_step;
  }
  const std::int64_t step = product.sums_step;
  float* corner = product.sums + top * step + side;
  if (product.adds) {
#pragma GCC unroll 12
    for (std::int64_t index = 0; index < Rows * Vectors; ++index)
      patch[index] += _mm256_loadu_ps(corner + index / Vectors * step + index % Vectors * lanes);
  }
#pragma GCC unroll 12
  for (std::int64_t index = 0; index < Rows * Vectors; ++index)
    _mm256_storeu_ps(corner + index / Vectors * step + index % Vectors * lanes, patch[index]);
}

// Down one strip of columns.
template <std::int64_t Rows, std::int64_t Vectors>
HALFTUNE_AVX2 void multiply_strip(const CachedProduct& product, std::int64_t top, std::int64_t end,
                                  std::int64_t side) {
  for (; top + Rows <= end; top += Rows) multiply_patch<Rows, Vectors>(product, top, side);
  if constexpr (Rows > 1) {
    if (top < end) multiply_strip<Rows - 1, Vectors>(product, top, end, side);
  }
}

// The columns are a multiple of the lanes.
HALFTUNE_AVX2 inline void multiply_cached(const CachedProduct& product, std::int64_t rows,
                                          std::int64_t columns) {
  for (std::int64_t side = 0; side < columns; side += 2 * lanes) {
    if (columns - side == 3 * lanes) return multiply_strip<4, 3>(product, 0, rows, side);
    if (columns - side == lanes) return multiply_strip<6, 1>(product, 0, rows, side);
    multiply_strip<6, 2>(product, 0, rows, side);
  }
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)
