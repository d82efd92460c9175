#pragma once

#include <cstdint>
#include <vector>

#include "base/choices.h"

// A matrix product in fp32 that widens a half-precision operand while it packs it for the cache, and rounds
// the result as it stores it. A library's product needs a pass over memory for each of those.
namespace halftune {

// One of the two steps, in elements, is 1.
struct MatrixView {
  const void* data = nullptr;
  Precision type = Precision::fp32;
  std::int64_t row_step = 0;
  std::int64_t column_step = 0;
};

struct ProductTerm {
  const void* left = nullptr;  // [rows, depth], contiguous. In pairs, an odd depth is padded with zeros.
  MatrixView right;            // [depth, columns]
  std::int64_t depth = 0;
};

// The sum of the terms' products.
struct ProductSum {
  std::vector<ProductTerm> terms;
  bool in_pairs = false;  // every operand is bf16, for paired_product.h. Otherwise the left ones are fp32.
  const float* bias = nullptr;  // optional: one for each column
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  void* result = nullptr;  // contiguous
  Precision result_type = Precision::fp32;
};

// How the result is cut up for threads. No value depends on it.
struct Tiling {
  std::int64_t height = 0;
  std::int64_t across = 0;
  std::int64_t count = 0;
};
Tiling tiling_for(const ProductSum& sum, std::int64_t threads);

void compute_tile(const ProductSum& sum, const Tiling& tiling, std::int64_t tile);

}  // namespace halftune
