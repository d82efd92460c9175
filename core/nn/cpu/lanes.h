#pragma once

#include <immintrin.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <numbers>

#include "base/choices.h"

// Eight values at a time, between their stored type and fp32.
#define HALFTUNE_AVX2 __attribute__((target("avx2,fma,f16c")))

// A function template's instance for a Precision that is known only at run time.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name takes none.
#define HALFTUNE_FOR_TYPE(function, type)                                                         \
  std::array{function<Precision::fp16>, function<Precision::bf16>, function<Precision::fp32>}.at( \
      static_cast<std::size_t>(type))
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(portability-simd-intrinsics): the conversions have no portable form.
namespace halftune {

inline constexpr std::int64_t lanes = 8;

template <Precision Type>
using Stored = std::conditional_t<Type == Precision::fp32, float, std::uint16_t>;

HALFTUNE_AVX2 inline __m256 widened_bf16(__m128i narrow) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(narrow), 16));
}

template <Precision Type>
HALFTUNE_AVX2 __m256 load_lanes(const Stored<Type>* from) {
  if constexpr (Type == Precision::fp32) {
    return _mm256_loadu_ps(from);
  } else {
    const __m128i narrow = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    if constexpr (Type == Precision::fp16) return _mm256_cvtph_ps(narrow);
    return widened_bf16(narrow);
  }
}

// With zeros after the first `count`.
template <Precision Type>
HALFTUNE_AVX2 __m256 load_lanes(const Stored<Type>* from, std::int64_t count) {
  if (count >= lanes) return load_lanes<Type>(from);
  std::array<Stored<Type>, lanes> padded{};
  for (std::int64_t lane = 0; lane < count; ++lane) padded[lane] = from[lane];
  return load_lanes<Type>(padded.data());
}

// To the nearest, and ties to even.
HALFTUNE_AVX2 inline __m128i rounded_to_bf16(__m256 values) {
  constexpr int quiet_nan = 0x7fc0;
  const __m256i bits = _mm256_castps_si256(values);
  const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  const __m256i high =
      _mm256_srli_epi32(_mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff)), 16);
  const __m256i kept = _mm256_blendv_epi8(high, _mm256_set1_epi32(quiet_nan),
                                          _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_UNORD_Q)));
  return _mm_packus_epi32(_mm256_castsi256_si128(kept), _mm256_extracti128_si256(kept, 1));
}

// Only the first `count`.
template <Precision Type>
HALFTUNE_AVX2 void store_lanes(Stored<Type>* to, __m256 values, std::int64_t count) {
  std::array<Stored<Type>, lanes> padded;
  Stored<Type>* place = count >= lanes ? to : padded.data();
  if constexpr (Type == Precision::fp32) {
    _mm256_storeu_ps(place, values);
  } else {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(place),
                     Type == Precision::fp16 ? _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)
                                             : rounded_to_bf16(values));
  }
  if (count < lanes) std::memcpy(to, place, count * sizeof(Stored<Type>));
}

// 2^x for x up to 127, within 2e-7. NaN stays NaN. It never falls below 2^-80, so that its products are no
// denormal numbers, which are slow.
HALFTUNE_AVX2 inline __m256 power_of_two(__m256 x) {
  // Adding this rounds to a whole number, and leaves that number's exponent field in the low bits.
  constexpr float shifter = 0x1.8p23F + 127;
  x = _mm256_max_ps(_mm256_set1_ps(-80), x);
  const __m256 shifted = x + shifter;
  const __m256 rest = x - (shifted - shifter);
  __m256 series = _mm256_set1_ps(0.00132647234F);
#pragma GCC unroll 5
  for (const float term : {0.00967151833F, 0.055507338F, 0.24022242F, 0.693146978F, 1.0F})
    series = _mm256_fmadd_ps(series, rest, _mm256_set1_ps(term));
  return series * _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(shifted), 23));
}

HALFTUNE_AVX2 inline __m256 sigmoid_lanes(__m256 x) {
  return 1.0F / (1.0F + power_of_two(_mm256_min_ps(_mm256_set1_ps(80), x * -std::numbers::log2e_v<float>)));
}

HALFTUNE_AVX2 inline float sum_of_lanes(__m256 values) {
  values = _mm256_hadd_ps(values, values);
  values = _mm256_hadd_ps(values, values);
  return values[0] + values[lanes / 2];
}

// Of an 8 x 8 square.
HALFTUNE_AVX2 inline void transpose_lanes(__m256* rows) {
  // Three rounds of interleaving: single values, pairs, and halves.
#pragma GCC unroll 2
  for (__m256* four = rows; four < rows + lanes; four += 4) {
    const __m256 low_ab = _mm256_unpacklo_ps(four[0], four[1]);
    const __m256 high_ab = _mm256_unpackhi_ps(four[0], four[1]);
    const __m256 low_cd = _mm256_unpacklo_ps(four[2], four[3]);
    const __m256 high_cd = _mm256_unpackhi_ps(four[2], four[3]);
    four[0] = _mm256_shuffle_ps(low_ab, low_cd, 0x44);
    four[1] = _mm256_shuffle_ps(low_ab, low_cd, 0xee);
    four[2] = _mm256_shuffle_ps(high_ab, high_cd, 0x44);
    four[3] = _mm256_shuffle_ps(high_ab, high_cd, 0xee);
  }
#pragma GCC unroll 4
  for (int row = 0; row < 4; ++row) {
    const __m256 upper = rows[row];
    rows[row] = _mm256_permute2f128_ps(upper, rows[row + 4], 0x20);
    rows[row + 4] = _mm256_permute2f128_ps(upper, rows[row + 4], 0x31);
  }
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics)
