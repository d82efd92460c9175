#pragma once

#include <vector>

#include "nn/cpu/row_products.h"

// bf16 in twelve bits, with no loss. A value keeps its lower byte. Of its upper byte, it keeps the sign, and
// three bits that say how far the rest lies above the row's own exponent, or that it is zero. That spans a
// factor of 2^14 below the row's peak, and the few smaller values are listed apart.
namespace halftune {

// Rows are made of such blocks.
inline constexpr std::int64_t compressed_block = 64;
inline constexpr std::int64_t widest_compressed_row = 1 << 16;

inline std::int64_t compressed_bytes(std::int64_t values) { return values / 2 * 3; }

// Of those rows of a dense matrix. Both results have room for all of it. Returns their tiny values.
std::vector<TinyValue> compress_rows(const std::uint16_t* matrix, std::int64_t width, Stretch rows,
                                     std::uint8_t* data, std::uint8_t* exponents);

// The result has room for the whole matrix, in that type.
void expand_rows(const MatrixRows& matrix, Stretch rows, Precision type, void* result);

inline std::span<const TinyValue> tiny_values_in(const MatrixRows& matrix, Stretch rows) {
  const auto first_in = [&](std::int64_t row) {
    return std::ranges::lower_bound(matrix.tiny_values, row, {}, &TinyValue::row);
  };
  return {first_in(rows.first), first_in(rows.first + rows.count)};
}

// As arrange_for and add_row_products.
void arrange_for_compressed(float* vector, std::int64_t width);
void add_compressed_products(const MatrixRows& matrix, Stretch rows, const float* vector, float factor,
                             float* sums);

}  // namespace halftune
