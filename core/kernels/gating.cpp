#include "kernels/gating.h"

#include <stdexcept>

#ifdef __x86_64__

#include <numbers>

#include "kernels/lanes.h"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace halftune {
namespace {

// e^x is 2^n * e^r with |r| at most ln(2) / 2, where seven terms of its series are as exact as fp32.
HALFTUNE_AVX2 inline __m256 exponential(__m256 x) {
  constexpr float limit = 87;  // of the normal numbers
  constexpr auto ln2_high = static_cast<float>(std::numbers::ln2);
  constexpr auto ln2_low = static_cast<float>(std::numbers::ln2 - ln2_high);
  x = _mm256_min_ps(_mm256_max_ps(x, _mm256_set1_ps(-limit)), _mm256_set1_ps(limit));
  const __m256i whole = _mm256_cvtps_epi32(x * std::numbers::log2e_v<float>);
  const __m256 n = _mm256_cvtepi32_ps(whole);
  const __m256 r =
      _mm256_fnmadd_ps(n, _mm256_set1_ps(ln2_low), _mm256_fnmadd_ps(n, _mm256_set1_ps(ln2_high), x));
  __m256 series = _mm256_set1_ps(1.0F / 720);
#pragma GCC unroll 6
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = _mm256_fmadd_ps(series, r, _mm256_set1_ps(term));
  }
  return series * _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_add_epi32(whole, _mm256_set1_epi32(127)), 23));
}

template <Precision Type>
HALFTUNE_AVX2 void gate_range(const Gating& arrays, std::int64_t begin, std::int64_t end) {
  using Value = Stored<Type>;
  for (std::int64_t at = begin; at < end; at += lanes) {
    const std::int64_t left = end - at;
    const __m256 gate = load_lanes<Type>(static_cast<const Value*>(arrays.gate) + at, left);
    const __m256 value = load_lanes<Type>(static_cast<const Value*>(arrays.value) + at, left);
    const __m256 open = 1.0F / (1.0F + exponential(-gate));
    const __m256 silu = gate * open;
    if (arrays.gradient == nullptr) {
      store_lanes<Type>(static_cast<Value*>(arrays.result) + at, silu * value, left);
      continue;
    }
    const __m256 gradient = load_lanes<Type>(static_cast<const Value*>(arrays.gradient) + at, left);
    store_lanes<Type>(static_cast<Value*>(arrays.result) + at,
                      gradient * value * (open + silu * (1.0F - open)), left);
    store_lanes<Type>(static_cast<Value*>(arrays.second_result) + at, gradient * silu, left);
  }
}

}  // namespace

void compute_gating(const Gating& arrays, std::int64_t begin, std::int64_t end) {
  constexpr std::array by_type = {gate_range<Precision::fp16>, gate_range<Precision::bf16>,
                                  gate_range<Precision::fp32>};
  by_type.at(static_cast<std::size_t>(arrays.type))(arrays, begin, end);
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics)

#else

void halftune::compute_gating(const Gating&, std::int64_t, std::int64_t) {
  throw std::logic_error("no AVX2");
}

#endif
