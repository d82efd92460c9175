#pragma once

#include <span>

#include "base/choices.h"
#include "nn/cpu/stretch.h"

// What one token's step is made of: chiefly a matrix times a vector. The matrix is read once, as it is
// stored, and the arithmetic is fp32.
namespace halftune {

// One that is too small for its compressed row.
struct TinyValue {
  std::int32_t row = 0;
  std::uint16_t column = 0;
  std::uint16_t bf16 = 0;
};

struct MatrixRows {
  const void* data = nullptr;
  std::int64_t width = 0;  // whole blocks, for NF4
  std::int64_t step = 0;   // from one row to the next, in values
  Precision type = Precision::fp32;
  // Unless it is none, the data are codes, and the type is unused. Scales are as in QuantisedValues.
  Quantisation coding = Quantisation::none;
  const float* scales = nullptr;
  // If there is one of these for each row, the data are as in compressed_rows.h, and the type is unused.
  const std::uint8_t* exponents = nullptr;
  std::span<const TinyValue> tiny_values;  // in the order of their rows
};

// Puts a vector into the order in which that matrix's products read it.
void arrange_for(const MatrixRows& matrix, float* vector);

// Adds `factor` times each of those rows' products to the sums, the first row's to the first.
void add_row_products(const MatrixRows& matrix, Stretch rows, const float* vector, float factor, float* sums);

// Adds those rows to the sum, each times its weight. The matrix has no codes.
void add_weighted_rows(const MatrixRows& matrix, Stretch rows, const float* weights, float* sum);

// Between fp32 and any type.
void widen_values(const void* from, Precision type, std::int64_t count, float* to);
void round_values(const float* from, std::int64_t count, Precision type, void* to);

// The largest, or NaN if any is not finite.
float peak_of(const float* values, std::int64_t count);

// Turns each value into exp((value - peak) * factor), which never falls below 2^-80, and returns their sum.
float exponentiate(float* values, std::int64_t count, float peak, float factor);

}  // namespace halftune
