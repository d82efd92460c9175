#include "nn/cpu/compressed_rows.h"

#include <stdexcept>

#ifdef __x86_64__

#include <bit>

#include "nn/cpu/row_streams.h"

// A block has two halves of 32 lower bytes, in the order in which AVX2 packs them, and then 32 bytes with the
// first half's codes in their lower bits.
// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays)
namespace halftune {
namespace {

constexpr std::int64_t half_block = compressed_block / 2;
constexpr int top_code = 7;

// Of a column's factor in an arranged vector.
constexpr std::int64_t arranged_place(std::int64_t column) {
  const std::int64_t own = column % compressed_block;
  return column - own + own / 16 % 2 * 32 + own % 2 * 16 + own / 32 * 8 + own % 16 / 2;
}

float value_of(const TinyValue& tiny) { return std::bit_cast<float>(std::uint32_t{tiny.bf16} << 16); }

const std::uint8_t* block_of(const MatrixRows& matrix, std::int64_t row, std::int64_t column) {
  return static_cast<const std::uint8_t*>(matrix.data) +
         (row * matrix.step + column) / compressed_block * compressed_bytes(compressed_block);
}

HALFTUNE_AVX2 inline __m256i load_bytes(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

HALFTUNE_AVX2 inline void store_bytes(void* to, __m256i bytes) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), bytes);
}

// For each code of that row.
HALFTUNE_AVX2 inline __m128i upper_bytes(const MatrixRows& matrix, std::int64_t row) {
  const __m128i steps = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7);
  const __m128i sums = _mm_add_epi8(steps, _mm_set1_epi8(static_cast<char>(matrix.exponents[row])));
  return _mm_or_si128(_mm_sign_epi8(sums, steps), _mm_slli_si128(_mm_set1_epi8(INT8_MIN), 8));
}

// A block's bf16 values, sixteen at a time and in their order.
HALFTUNE_AVX2 inline void expand_block(const std::uint8_t* block, __m256i uppers, __m256i* values) {
  const __m256i codes = load_bytes(block + compressed_block);
#pragma GCC unroll 2
  for (std::int64_t half = 0; half < 2; ++half) {
    const __m256i lower = load_bytes(block + half * half_block);
    const __m256i upper = _mm256_shuffle_epi8(
        uppers, _mm256_and_si256(half == 0 ? codes : _mm256_srli_epi16(codes, 4), _mm256_set1_epi8(15)));
    values[2 * half] = _mm256_unpacklo_epi8(lower, upper);
    values[2 * half + 1] = _mm256_unpackhi_epi8(lower, upper);
  }
}

inline void fetch_block_ahead(const std::uint8_t* block) {
  fetch_ahead(block);
  fetch_ahead(block + compressed_bytes(half_block));
}

HALFTUNE_AVX2 inline void multiply_compressed(const MatrixRows& matrix, const StreamRows& rows,
                                              const float* vector, __m256* sums) {
  __m256i uppers[row_streams];
  const std::uint8_t* blocks[row_streams];
#pragma GCC unroll 4
  for (int stream = 0; stream < row_streams; ++stream) {
    uppers[stream] = _mm256_broadcastsi128_si256(upper_bytes(matrix, rows[stream]));
    blocks[stream] = block_of(matrix, rows[stream], 0);
  }
  for (std::int64_t at = 0; at < matrix.width; at += compressed_block) {
#pragma GCC unroll 4
    for (int stream = 0; stream < row_streams; ++stream) {
      fetch_block_ahead(blocks[stream]);
      __m256i pairs[4];
      expand_block(blocks[stream], uppers[stream], pairs);
      blocks[stream] += compressed_bytes(compressed_block);
#pragma GCC unroll 4
      for (std::int64_t part = 0; part < 4; ++part) {
        const __m256i odd = _mm256_and_si256(pairs[part], _mm256_set1_epi32(~0xffff));
        sums[stream] += _mm256_castsi256_ps(_mm256_slli_epi32(pairs[part], 16)) *
                        _mm256_loadu_ps(vector + at + arranged_place(16 * part));
        sums[stream] +=
            _mm256_castsi256_ps(odd) * _mm256_loadu_ps(vector + at + arranged_place(16 * part + 1));
      }
    }
  }
}

HALFTUNE_AVX512BW void multiply_compressed_widely(const MatrixRows& matrix, const StreamRows& rows,
                                                  const float* vector, __m256* sums) {
  __m512i uppers[row_streams];
  const std::uint8_t* blocks[row_streams];
#pragma GCC unroll 4
  for (int stream = 0; stream < row_streams; ++stream) {
    uppers[stream] = _mm512_maskz_broadcast_i32x4(every_lane, upper_bytes(matrix, rows[stream]));
    blocks[stream] = block_of(matrix, rows[stream], 0);
  }
  const __m512i shifts = _mm512_maskz_set1_epi32(0xff00, 4);
  __m512 wide[row_streams] = {};
  for (std::int64_t at = 0; at < matrix.width; at += compressed_block) {
#pragma GCC unroll 4
    for (int stream = 0; stream < row_streams; ++stream) {
      fetch_block_ahead(blocks[stream]);
      const __m512i lower = _mm512_loadu_si512(blocks[stream]);
      const __m512i twice = _mm512_maskz_broadcast_i64x4(0xff, load_bytes(blocks[stream] + compressed_block));
      const __m512i upper = _mm512_shuffle_epi8(
          uppers[stream], _mm512_maskz_srlv_epi32(every_lane, twice, shifts) & _mm512_set1_epi8(15));
      blocks[stream] += compressed_bytes(compressed_block);
#pragma GCC unroll 2
      for (std::int64_t part = 0; part < 2; ++part) {
        const __m512i pairs =
            part == 0 ? _mm512_unpacklo_epi8(lower, upper) : _mm512_unpackhi_epi8(lower, upper);
        wide[stream] += _mm512_castsi512_ps(_mm512_maskz_slli_epi32(every_lane, pairs, 16)) *
                        _mm512_loadu_ps(vector + at + arranged_place(16 * part));
        wide[stream] += _mm512_castsi512_ps(pairs & _mm512_set1_epi32(~0xffff)) *
                        _mm512_loadu_ps(vector + at + arranged_place(16 * part + 1));
      }
    }
  }
  add_halves(wide, sums);
}

HALFTUNE_AVX2 std::uint8_t row_exponent(const std::uint16_t* values, std::int64_t width) {
  __m256i peaks = _mm256_setzero_si256();
  for (std::int64_t at = 0; at < width; at += 16) {
    fetch_ahead(values + at);
    peaks = _mm256_max_epu16(peaks, _mm256_and_si256(load_bytes(values + at), _mm256_set1_epi16(INT16_MAX)));
  }
  const auto each = std::bit_cast<std::array<std::uint16_t, 16>>(peaks);
  return static_cast<std::uint8_t>(std::max((std::ranges::max(each) >> 8) - top_code, 0));
}

// Writes the lower bytes, and returns the codes. `tiny` gets a bit for each value that became zero.
HALFTUNE_AVX2 inline __m256i compress_half(const std::uint16_t* values, std::uint8_t exponent,
                                           std::uint8_t* lower, std::uint32_t& tiny) {
  const __m256i first = load_bytes(values);
  const __m256i second = load_bytes(values + 16);
  const __m256i upper = _mm256_packus_epi16(_mm256_srli_epi16(first, 8), _mm256_srli_epi16(second, 8));
  const __m256i size = upper & _mm256_set1_epi8(INT8_MAX);
  const __m256i steps = _mm256_subs_epu8(size, _mm256_set1_epi8(static_cast<char>(exponent)));
  const __m256i lost = _mm256_sign_epi8(_mm256_cmpeq_epi8(steps, _mm256_setzero_si256()), size);
  const __m256i byte = _mm256_set1_epi16(0xff);
  store_bytes(lower, _mm256_andnot_si256(lost, _mm256_packus_epi16(first & byte, second & byte)));
  tiny = _mm256_movemask_epi8(_mm256_permute4x64_epi64(lost, 0xd8));
  return steps | (_mm256_srli_epi16(upper, 4) & _mm256_set1_epi8(8));
}

HALFTUNE_AVX2 void compress_row(const std::uint16_t* values, std::int64_t width, std::uint8_t exponent,
                                std::uint8_t* block, std::int32_t row, std::vector<TinyValue>& tiny_values) {
  for (std::int64_t at = 0; at < width; at += compressed_block, block += compressed_bytes(compressed_block)) {
    std::array<std::uint32_t, 2> tiny{};
    const __m256i first = compress_half(values + at, exponent, block, tiny[0]);
    const __m256i second = compress_half(values + at + half_block, exponent, block + half_block, tiny[1]);
    store_bytes(block + compressed_block, first | _mm256_slli_epi16(second, 4));
    for (auto left = std::bit_cast<std::uint64_t>(tiny); left != 0; left &= left - 1) {
      const std::int64_t column = at + std::countr_zero(left);
      tiny_values.push_back({row, static_cast<std::uint16_t>(column), values[column]});
    }
  }
}

template <Precision Type>
HALFTUNE_AVX2 __attribute__((flatten)) void expand_rows_to(const MatrixRows& matrix, Stretch rows,
                                                           void* result) {
  auto* const corner = static_cast<Stored<Type>*>(result);
  for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    const __m256i uppers = _mm256_broadcastsi128_si256(upper_bytes(matrix, row));
    const std::uint8_t* block = block_of(matrix, row, 0);
    Stored<Type>* to = corner + row * matrix.width;
    for (const auto* end = to + matrix.width; to < end; to += compressed_block) {
      fetch_block_ahead(block);
      __m256i values[4];
      expand_block(block, uppers, values);
      block += compressed_bytes(compressed_block);
#pragma GCC unroll 4
      for (std::int64_t part = 0; part < 4; ++part) {
        if constexpr (Type == Precision::bf16) {
          store_bytes(to + 16 * part, values[part]);
        } else {
          store_lanes<Type>(to + 16 * part, widened_bf16(_mm256_castsi256_si128(values[part])), lanes);
          store_lanes<Type>(to + 16 * part + lanes, widened_bf16(_mm256_extracti128_si256(values[part], 1)),
                            lanes);
        }
      }
    }
  }
  for (const TinyValue& tiny : tiny_values_in(matrix, rows))
    store_lanes<Type>(corner + tiny.row * matrix.width + tiny.column, _mm256_set1_ps(value_of(tiny)), 1);
}

}  // namespace

std::vector<TinyValue> compress_rows(const std::uint16_t* matrix, std::int64_t width, Stretch rows,
                                     std::uint8_t* data, std::uint8_t* exponents) {
  std::vector<TinyValue> tiny_values;
  for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    exponents[row] = row_exponent(matrix + row * width, width);
    compress_row(matrix + row * width, width, exponents[row], data + compressed_bytes(row * width),
                 static_cast<std::int32_t>(row), tiny_values);
  }
  return tiny_values;
}

void expand_rows(const MatrixRows& matrix, Stretch rows, Precision type, void* result) {
  HALFTUNE_FOR_TYPE(expand_rows_to, type)(matrix, rows, result);
}

void arrange_for_compressed(float* vector, std::int64_t width) {
  for (float* block = vector; block < vector + width; block += compressed_block) {
    std::array<float, compressed_block> given;  // NOLINT(*-member-init): filled at once
    std::copy_n(block, compressed_block, given.begin());
#pragma GCC unroll 64
    for (std::int64_t column = 0; column < compressed_block; ++column)
      block[arranged_place(column)] = given[column];
  }
}

void add_compressed_products(const MatrixRows& matrix, Stretch rows, const float* vector, float factor,
                             float* sums) {
  auto* add = multiplies_widely(matrix) ? add_products_by<multiply_compressed_widely>
                                        : add_products_by<multiply_compressed>;
  add(matrix, rows, vector, factor, sums);
  for (const TinyValue& tiny : tiny_values_in(matrix, rows))
    sums[tiny.row - rows.first] += factor * value_of(tiny) * vector[arranged_place(tiny.column)];
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)

#else

namespace halftune {

std::vector<TinyValue> compress_rows(const std::uint16_t*, std::int64_t, Stretch, std::uint8_t*,
                                     std::uint8_t*) {
  throw std::logic_error("no AVX2");
}
void expand_rows(const MatrixRows&, Stretch, Precision, void*) { throw std::logic_error("no AVX2"); }

}  // namespace halftune

#endif
