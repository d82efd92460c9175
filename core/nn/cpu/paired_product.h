#pragma once

#include "nn/cpu/stretch.h"
#include "nn/cpu/widening_product.h"

// AVX-512's product of bf16 pairs, which sums in fp32 at four times the speed of widening them.
namespace halftune {

// A tile is wide, since a matrix that lies by rows comes slowly from memory in short pieces.
inline constexpr std::int64_t paired_tile_columns = 256;
inline constexpr std::int64_t paired_tile_rows = 1032;

// Both operands are bf16. The sums' rows are `width` apart, which is a multiple of 16.
void add_paired_term(const ProductTerm& term, Stretch rows, Stretch columns, float* sums, std::int64_t width);

// Rounds those sums into a result of bf16.
void store_paired_tile(const ProductSum& sum, Stretch rows, Stretch columns, const float* sums,
                       std::int64_t width);

}  // namespace halftune
