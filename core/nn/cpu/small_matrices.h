#pragma once

#include <memory_resource>

#include "nn/cpu/patches.h"
#include "nn/cpu/processor.h"

// Algebra on fp32 matrices that stay in the cache, where a library's call would cost more than the work.
// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): registers cannot be held in a std::array.
namespace halftune {

// A view. Its rows are padded to whole lanes, with zeros.
struct SmallMatrix {
  float* data = nullptr;
  std::int64_t rows = 0, columns = 0;
  std::int64_t row_step = 0, column_step = 1;

  static SmallMatrix over(float* data, std::int64_t rows, std::int64_t columns) {
    return {data, rows, columns, rounded_up(columns, lanes)};
  }
  float* operator[](std::int64_t row) const { return data + row * row_step; }
  // Only for the left of a product.
  SmallMatrix t() const { return {data, columns, rows, column_step, row_step}; }
  SmallMatrix zeroed() const {
    std::fill_n(data, rows * row_step, 0.0F);
    return *this;
  }
};

// Down a strip of 32 columns, in AVX-512.
template <std::int64_t Rows>
__attribute__((target("avx512f"))) void multiply_wide_strip(const CachedProduct& product, std::int64_t top,
                                                            std::int64_t end, std::int64_t side) {
  constexpr std::int64_t half = 2 * lanes;
  for (; top + Rows <= end; top += Rows) {
    const float* left = product.left + top * product.left_row_step;
    const float* right = product.right + side;
    float* corner = product.sums + top * product.sums_step + side;
    const __mmask16 kept = product.adds ? 0xffff : 0;
    __m512 patch[2 * Rows];
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < 2 * Rows; ++index)
      patch[index] = _mm512_maskz_loadu_ps(kept, corner + index / 2 * product.sums_step + index % 2 * half);
    for (std::int64_t remaining = product.depth; remaining > 0; --remaining) {
      const __m512 line[] = {_mm512_loadu_ps(right), _mm512_loadu_ps(right + half)};
#pragma GCC unroll 16
      for (std::int64_t index = 0; index < 2 * Rows; ++index) {
        const __m512 factor = _mm512_set1_ps(left[index / 2 * product.left_row_step]);
        patch[index] = _mm512_fmadd_ps(factor, line[index % 2], patch[index]);
      }
      left += product.left_depth_step;
      right += product.right_step;
    }
#pragma GCC unroll 16
    for (std::int64_t index = 0; index < 2 * Rows; ++index)
      _mm512_storeu_ps(corner + index / 2 * product.sums_step + index % 2 * half, patch[index]);
  }
  if constexpr (Rows > 1) multiply_wide_strip<Rows / 2>(product, top, end, side);
}

// The sums gain, or become, left times right.
inline void multiply_small(const SmallMatrix& sums, const SmallMatrix& left, const SmallMatrix& right,
                           bool adds = true) {
  const CachedProduct product{left.data, left.row_step, left.column_step, right.data, right.row_step,
                              sums.data, sums.row_step, left.columns,     adds};
  const std::int64_t columns = rounded_up(right.columns, lanes);
  if (columns % (4 * lanes) != 0 || !wide_kernels_run()) return multiply_cached(product, left.rows, columns);
  for (std::int64_t side = 0; side < columns; side += 4 * lanes)
    multiply_wide_strip<8>(product, 0, left.rows, side);
}

HALFTUNE_AVX2 inline float dot_lanes(const float* one, const float* other, std::int64_t count) {
  __m256 sums = _mm256_setzero_ps();
  for (std::int64_t at = 0; at < count; at += lanes)
    sums += _mm256_loadu_ps(one + at) * _mm256_loadu_ps(other + at);
  return sum_of_lanes(sums);
}

// These three take whole lanes, and may work in place.
HALFTUNE_AVX2 inline void scale_lanes(float* to, const float* from, float factor, std::int64_t count) {
  for (std::int64_t at = 0; at < count; at += lanes)
    _mm256_storeu_ps(to + at, _mm256_loadu_ps(from + at) * factor);
}

HALFTUNE_AVX2 inline void add_scaled_lanes(float* to, const float* from, float factor, std::int64_t count) {
  for (std::int64_t at = 0; at < count; at += lanes)
    _mm256_storeu_ps(to + at, _mm256_loadu_ps(to + at) + _mm256_loadu_ps(from + at) * factor);
}

HALFTUNE_AVX2 inline void multiply_each(float* to, const float* one, const float* other, std::int64_t count) {
  for (std::int64_t at = 0; at < count; at += lanes)
    _mm256_storeu_ps(to + at, _mm256_loadu_ps(one + at) * _mm256_loadu_ps(other + at));
}

// Holds the matrices of one piece of work. Once cleared it gives the same memory again, still in the cache.
class MatrixRoom {
 public:
  // More values than these come from the heap.
  explicit MatrixRoom(std::int64_t count) : first_(count), memory_(first_.data(), count * sizeof(float)) {}

  void clear() { memory_.release(); }

  float* vector(std::int64_t count) {
    return static_cast<float*>(memory_.allocate(rounded_up(count, lanes) * sizeof(float), 64));
  }
  SmallMatrix empty(std::int64_t rows, std::int64_t columns) {
    return SmallMatrix::over(vector(rows * rounded_up(columns, lanes)), rows, columns);
  }

  SmallMatrix product(const SmallMatrix& left, const SmallMatrix& right) {
    const SmallMatrix result = empty(left.rows, right.columns);
    multiply_small(result, left, right, /*adds=*/false);
    return result;
  }

  // Each row times its factor, and times the sign.
  HALFTUNE_AVX2 SmallMatrix scaled(const SmallMatrix& matrix, const float* factors, float sign = 1) {
    const SmallMatrix result = empty(matrix.rows, matrix.columns);
    for (std::int64_t row = 0; row < matrix.rows; ++row)
      scale_lanes(result[row], matrix[row], sign * factors[row], matrix.columns);
    return result;
  }

  // The columns are whole lanes.
  HALFTUNE_AVX2 SmallMatrix transposed(const SmallMatrix& matrix) {
    const SmallMatrix result = empty(matrix.columns, matrix.rows);
    for (std::int64_t side = 0; side < matrix.columns; side += lanes) {
      for (std::int64_t top = 0; top < matrix.rows; top += lanes) {
        __m256 square[lanes];
#pragma GCC unroll 8
        for (std::int64_t row = 0; row < lanes; ++row)
          square[row] = top + row < matrix.rows ? _mm256_loadu_ps(matrix[top + row] + side) : __m256{};
        transpose_lanes(square);
#pragma GCC unroll 8
        for (std::int64_t row = 0; row < lanes; ++row)
          _mm256_storeu_ps(result[side + row] + top, square[row]);
      }
    }
    return result;
  }

 private:
  Scratch first_;
  std::pmr::monotonic_buffer_resource memory_;
};

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)
