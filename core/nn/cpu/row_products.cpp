#include "nn/cpu/row_products.h"

#include <stdexcept>

#ifdef __x86_64__

#include <numbers>

#include "nn/cpu/compressed_rows.h"
#include "nn/cpu/nf4.h"
#include "nn/cpu/row_streams.h"

// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): registers cannot be held in a std::array.
namespace halftune {
namespace {

template <Precision Type>
struct PlainLanes {
  using Value = Stored<Type>;
  HALFTUNE_AVX2 static __m256 load(const Value* from) { return load_lanes<Type>(from); }
};

struct Int8Lanes {
  using Value = std::int8_t;
  static constexpr float wide_factor = 1;
  HALFTUNE_AVX2 static __m256 load(const Value* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
  }
  HALFTUNE_AVX512BW static __m512 widened(__m128i codes) {
    return _mm512_maskz_cvtepi32_ps(every_lane, _mm512_maskz_cvtepi8_epi32(every_lane, codes));
  }
};

// With a zero after the sign, its bits are those of an fp16 that is 256 times too small.
struct Fp8Lanes {
  using Value = std::int8_t;
  static constexpr float wide_factor = 256;
  HALFTUNE_AVX2 static __m256 load(const Value* from) {
    const __m128i codes = _mm_cvtepi8_epi16(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from)));
    return _mm256_cvtph_ps(_mm_andnot_si128(_mm_set1_epi16(0x4000), _mm_slli_epi16(codes, 7))) * wide_factor;
  }
  HALFTUNE_AVX512BW static __m512 widened(__m128i codes) {
    return _mm512_maskz_cvtph_ps(
        every_lane,
        _mm256_andnot_si256(_mm256_set1_epi16(0x4000), _mm256_slli_epi16(_mm256_cvtepi8_epi16(codes), 7)));
  }
};

template <typename Lanes>
HALFTUNE_AVX2 inline void multiply_lanes(const MatrixRows& matrix, const StreamRows& rows,
                                         const float* vector, __m256* sums) {
  using Value = typename Lanes::Value;
  constexpr std::int64_t line = 64 / sizeof(Value);
  const Value* starts[row_streams];
#pragma GCC unroll 4
  for (int stream = 0; stream < row_streams; ++stream)
    starts[stream] = static_cast<const Value*>(matrix.data) + rows[stream] * matrix.step;
  std::int64_t at = 0;
  for (; at + line <= matrix.width; at += line) {
#pragma GCC unroll 4
    for (const Value* start : starts) fetch_ahead(start + at);
#pragma GCC unroll 8
    for (std::int64_t own = 0; own < line; own += lanes) {
      const __m256 factors = _mm256_loadu_ps(vector + at + own);
#pragma GCC unroll 4
      for (int stream = 0; stream < row_streams; ++stream)
        sums[stream] = _mm256_fmadd_ps(Lanes::load(starts[stream] + at + own), factors, sums[stream]);
    }
  }
  for (; at < matrix.width; at += lanes) {
    const __m256 factors = load_lanes<Precision::fp32>(vector + at, matrix.width - at);
#pragma GCC unroll 4
    for (int stream = 0; stream < row_streams; ++stream) {
      Value padded[lanes] = {};
      const Value* from = starts[stream] + at;
      if (matrix.width - at < lanes)
        from = std::copy_n(from, matrix.width - at, padded) - (matrix.width - at);
      sums[stream] = _mm256_fmadd_ps(Lanes::load(from), factors, sums[stream]);
    }
  }
  if (matrix.scales == nullptr) return;
#pragma GCC unroll 4
  for (int stream = 0; stream < row_streams; ++stream) sums[stream] *= matrix.scales[rows[stream]];
}

// The vector has a block's values for the bytes' upper halves first.
constexpr std::int64_t nf4_bytes = nf4_block / 2;

HALFTUNE_AVX2 inline __m256 nf4_levels_of(__m256i codes) {
  return _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(nf4_levels.data()), codes),
                          _mm256_permutevar8x32_ps(_mm256_loadu_ps(nf4_levels.data() + lanes), codes),
                          _mm256_castsi256_ps(_mm256_slli_epi32(codes, 28)));
}

HALFTUNE_AVX2 inline __m256 nf4_block_sums(const std::uint8_t* bytes, const float* vector) {
  __m256 sum = _mm256_setzero_ps();
#pragma GCC unroll 4
  for (std::int64_t at = 0; at < nf4_bytes; at += lanes) {
    const __m256i pairs = _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes + at)));
    sum += nf4_levels_of(_mm256_srli_epi32(pairs, 4)) * _mm256_loadu_ps(vector + at) +
           nf4_levels_of(pairs) * _mm256_loadu_ps(vector + nf4_bytes + at);
  }
  return sum;
}

HALFTUNE_AVX2 inline void multiply_nf4(const MatrixRows& matrix, const StreamRows& rows, const float* vector,
                                       __m256* sums) {
  for (std::int64_t at = 0; at < matrix.width; at += nf4_block) {
#pragma GCC unroll 4
    for (int stream = 0; stream < row_streams; ++stream) {
      const std::uint64_t first = rows[stream] * matrix.step + at;
      sums[stream] += nf4_block_sums(static_cast<const std::uint8_t*>(matrix.data) + first / 2, vector + at) *
                      matrix.scales[first / nf4_block];
    }
  }
}

HALFTUNE_AVX512BW void multiply_nf4_widely(const MatrixRows& matrix, const StreamRows& rows,
                                           const float* vector, __m256* sums) {
  const __m512 levels = _mm512_loadu_ps(nf4_levels.data());
  __m512 wide[row_streams] = {};
  for (std::int64_t at = 0; at < matrix.width; at += nf4_block) {
#pragma GCC unroll 4
    for (int stream = 0; stream < row_streams; ++stream) {
      const std::uint64_t first = rows[stream] * matrix.step + at;
      const std::uint8_t* bytes = static_cast<const std::uint8_t*>(matrix.data) + first / 2;
      fetch_ahead(bytes);
      __builtin_prefetch(matrix.scales + first / nf4_block + bytes_ahead / nf4_bytes);
      __m512 block = _mm512_set1_ps(-0.0F);
#pragma GCC unroll 2
      for (std::int64_t own = 0; own < nf4_bytes; own += 2 * lanes) {
        const __m512i pairs = _mm512_maskz_cvtepu8_epi32(
            every_lane, _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + own)));
        block +=
            _mm512_maskz_permutexvar_ps(every_lane, _mm512_maskz_srli_epi32(every_lane, pairs, 4), levels) *
            _mm512_loadu_ps(vector + at + own);
        block += _mm512_maskz_permutexvar_ps(every_lane, pairs, levels) *
                 _mm512_loadu_ps(vector + at + nf4_bytes + own);
      }
      wide[stream] += block * matrix.scales[first / nf4_block];
    }
  }
  add_halves(wide, sums);
}

// Of whole cache lines.
template <typename Lanes>
HALFTUNE_AVX512BW void multiply_bytes_widely(const MatrixRows& matrix, const StreamRows& rows,
                                             const float* vector, __m256* sums) {
  __m512 wide[row_streams] = {};
  for (std::int64_t at = 0; at < matrix.width; at += 64) {
#pragma GCC unroll 4
    for (int stream = 0; stream < row_streams; ++stream) {
      const auto* codes = static_cast<const std::int8_t*>(matrix.data) + rows[stream] * matrix.step + at;
      fetch_ahead(codes);
#pragma GCC unroll 4
      for (std::int64_t own = 0; own < 64; own += 2 * lanes) {
        wide[stream] += Lanes::widened(_mm_loadu_si128(reinterpret_cast<const __m128i*>(codes + own))) *
                        _mm512_loadu_ps(vector + at + own);
      }
    }
  }
#pragma GCC unroll 4
  for (int stream = 0; stream < row_streams; ++stream)
    wide[stream] *= matrix.scales[rows[stream]] * Lanes::wide_factor;
  add_halves(wide, sums);
}

template <Precision Type>
constexpr auto* add_plain_products = add_products_by<multiply_lanes<PlainLanes<Type>>>;

template <Precision Type>
HALFTUNE_AVX2 __attribute__((flatten)) void add_weighted_rows_of(const MatrixRows& matrix, Stretch rows,
                                                                 const float* weights, float* sum) {
  constexpr int registers = 8;
  const auto* corner = static_cast<const Stored<Type>*>(matrix.data) + rows.first * matrix.step;
  std::int64_t at = 0;
  for (; at + registers * lanes <= matrix.width; at += registers * lanes) {
    __m256 sums[registers];
#pragma GCC unroll 8
    for (int own = 0; own < registers; ++own) sums[own] = _mm256_loadu_ps(sum + at + own * lanes);
    for (std::int64_t row = 0; row < rows.count; ++row) {
#pragma GCC unroll 8
      for (int own = 0; own < registers; ++own)
        sums[own] += load_lanes<Type>(corner + row * matrix.step + at + own * lanes) * weights[row];
    }
#pragma GCC unroll 8
    for (int own = 0; own < registers; ++own) _mm256_storeu_ps(sum + at + own * lanes, sums[own]);
  }
  for (; at < matrix.width; at += lanes) {
    __m256 own = load_lanes<Precision::fp32>(sum + at, matrix.width - at);
    for (std::int64_t row = 0; row < rows.count; ++row)
      own += load_lanes<Type>(corner + row * matrix.step + at, matrix.width - at) * weights[row];
    store_lanes<Precision::fp32>(sum + at, own, matrix.width - at);
  }
}

template <Precision Type>
HALFTUNE_AVX2 __attribute__((flatten)) void widen_values_of(const void* from, std::int64_t count, float* to) {
  for (std::int64_t at = 0; at < count; at += lanes) {
    store_lanes<Precision::fp32>(
        to + at, load_lanes<Type>(static_cast<const Stored<Type>*>(from) + at, count - at), count - at);
  }
}

template <Precision Type>
HALFTUNE_AVX2 __attribute__((flatten)) void round_values_to(const float* from, std::int64_t count, void* to) {
  for (std::int64_t at = 0; at < count; at += lanes) {
    store_lanes<Type>(static_cast<Stored<Type>*>(to) + at, load_lanes<Precision::fp32>(from + at, count - at),
                      count - at);
  }
}

HALFTUNE_AVX2 float peak_of_lanes(const float* values, std::int64_t count) {
  __m256 peaks = _mm256_set1_ps(values[0]);
  __m256 zeros = _mm256_setzero_ps();  // or NaN
  std::int64_t at = 0;
  for (; at + lanes <= count; at += lanes) {
    const __m256 own = _mm256_loadu_ps(values + at);
    peaks = _mm256_max_ps(peaks, own);
    zeros += own * 0;
  }
  float peak = values[0];
  float zero = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    peak = std::max(peak, peaks[lane]);
    zero += zeros[lane];
  }
  for (; at < count; ++at) {
    peak = std::max(peak, values[at]);
    zero += values[at] * 0;
  }
  return peak + zero;
}

HALFTUNE_AVX2 __attribute__((flatten)) float exponentiate_lanes(float* values, std::int64_t count, float peak,
                                                                float factor) {
  __m256 sums = _mm256_setzero_ps();
  for (std::int64_t at = 0; at < count; at += lanes) {
    const __m256 below = load_lanes<Precision::fp32>(values + at, count - at) - peak;
    store_lanes<Precision::fp32>(values + at, power_of_two(below * factor), count - at);
    sums += load_lanes<Precision::fp32>(values + at, count - at);
  }
  sums = _mm256_hadd_ps(sums, sums);
  sums = _mm256_hadd_ps(sums, sums);
  return sums[0] + sums[lanes / 2];
}

}  // namespace

void arrange_for(const MatrixRows& matrix, float* vector) {
  if (matrix.exponents != nullptr) arrange_for_compressed(vector, matrix.width);
  if (matrix.coding != Quantisation::nf4) return;
  for (float* block = vector; block < vector + matrix.width; block += nf4_block) {
    std::array<float, nf4_block> given;  // NOLINT(*-member-init): filled at once
    std::copy_n(block, nf4_block, given.begin());
    for (std::int64_t byte = 0; byte < nf4_bytes; ++byte) {
      block[byte] = given[2 * byte];
      block[nf4_bytes + byte] = given[2 * byte + 1];
    }
  }
}

void add_row_products(const MatrixRows& matrix, Stretch rows, const float* vector, float factor,
                      float* sums) {
  if (matrix.exponents != nullptr) return add_compressed_products(matrix, rows, vector, factor, sums);
  const bool widely = multiplies_widely(matrix);
  auto* add = HALFTUNE_FOR_TYPE(add_plain_products, matrix.type);
  if (matrix.coding == Quantisation::fp8)
    add =
        widely ? add_products_by<multiply_bytes_widely<Fp8Lanes>> : add_products_by<multiply_lanes<Fp8Lanes>>;
  if (matrix.coding == Quantisation::int8)
    add = widely ? add_products_by<multiply_bytes_widely<Int8Lanes>>
                 : add_products_by<multiply_lanes<Int8Lanes>>;
  if (matrix.coding == Quantisation::nf4)
    add = widely ? add_products_by<multiply_nf4_widely> : add_products_by<multiply_nf4>;
  add(matrix, rows, vector, factor, sums);
}

void add_weighted_rows(const MatrixRows& matrix, Stretch rows, const float* weights, float* sum) {
  HALFTUNE_FOR_TYPE(add_weighted_rows_of, matrix.type)(matrix, rows, weights, sum);
}

void widen_values(const void* from, Precision type, std::int64_t count, float* to) {
  HALFTUNE_FOR_TYPE(widen_values_of, type)(from, count, to);
}

void round_values(const float* from, std::int64_t count, Precision type, void* to) {
  HALFTUNE_FOR_TYPE(round_values_to, type)(from, count, to);
}

float peak_of(const float* values, std::int64_t count) { return peak_of_lanes(values, count); }

float exponentiate(float* values, std::int64_t count, float peak, float factor) {
  return exponentiate_lanes(values, count, peak, factor * std::numbers::log2e_v<float>);
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)

#else

namespace halftune {

void arrange_for(const MatrixRows&, float*) { throw std::logic_error("no AVX2"); }
void add_row_products(const MatrixRows&, Stretch, const float*, float, float*) {
  throw std::logic_error("no AVX2");
}
void add_weighted_rows(const MatrixRows&, Stretch, const float*, float*) {
  throw std::logic_error("no AVX2");
}
void widen_values(const void*, Precision, std::int64_t, float*) { throw std::logic_error("no AVX2"); }
void round_values(const float*, std::int64_t, Precision, void*) { throw std::logic_error("no AVX2"); }
float peak_of(const float*, std::int64_t) { throw std::logic_error("no AVX2"); }
float exponentiate(float*, std::int64_t, float, float) { throw std::logic_error("no AVX2"); }

}  // namespace halftune

#endif
