#include "nn/cpu/gating.h"

#include <stdexcept>

#ifdef __x86_64__

#include <numbers>

#include "nn/cpu/lanes.h"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace halftune {
namespace {

struct Activated {
  __m256 value;
  __m256 slope;
};

HALFTUNE_AVX2 inline Activated silu_of(__m256 gate) {
  const __m256 open = sigmoid_lanes(gate);
  const __m256 silu = gate * open;
  return {silu, open + silu * (1.0F - open)};
}

// (1 + tanh(x)) / 2 is sigmoid(2x).
HALFTUNE_AVX2 inline Activated gelu_tanh_of(__m256 gate) {
  constexpr float linear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  const __m256 cubic = gate * gate * (0.044715F * linear);
  const __m256 open = sigmoid_lanes(gate * (linear + cubic));
  const __m256 gelu = gate * open;
  return {gelu, open + gelu * (1.0F - open) * (linear + 3.0F * cubic)};
}

// The normal distribution's tail is Abramowitz and Stegun's 26.2.17, within 1e-7.
HALFTUNE_AVX2 inline Activated gelu_of(__m256 gate) {
  constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const __m256 density = peak * power_of_two(gate * gate * (-0.5F * std::numbers::log2e_v<float>));
  const __m256 t = 1.0F / (1.0F + 0.2316419F * _mm256_max_ps(gate, -gate));
  __m256 series = _mm256_set1_ps(1.330274429F);
#pragma GCC unroll 4
  for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
    series = series * t + term;
  const __m256 tail = density * series * t;
  const __m256 below = _mm256_blendv_ps(1.0F - tail, tail, gate);
  return {gate * below, below + gate * density};
}

HALFTUNE_AVX2 inline Activated activated(GateActivation activation, __m256 gate) {
  if (activation == GateActivation::silu) return silu_of(gate);
  if (activation == GateActivation::gelu) return gelu_of(gate);
  if (activation == GateActivation::gelu_tanh) return gelu_tanh_of(gate);
  const __m256 open = sigmoid_lanes(gate);
  return {open, open * (1.0F - open)};
}

template <Precision Type>
HALFTUNE_AVX2 __attribute__((flatten)) void gate_range(const Gating& arrays, std::int64_t begin,
                                                       std::int64_t end) {
  using Value = Stored<Type>;
  for (std::int64_t at = begin; at < end; at += lanes) {
    const std::int64_t left = end - at;
    const __m256 gate = load_lanes<Type>(static_cast<const Value*>(arrays.gate) + at, left);
    const __m256 value = load_lanes<Type>(static_cast<const Value*>(arrays.value) + at, left);
    const Activated active = activated(arrays.activation, gate);
    if (arrays.gradient == nullptr) {
      store_lanes<Type>(static_cast<Value*>(arrays.result) + at, active.value * value, left);
      continue;
    }
    const __m256 gradient = load_lanes<Type>(static_cast<const Value*>(arrays.gradient) + at, left);
    store_lanes<Type>(static_cast<Value*>(arrays.result) + at, gradient * value * active.slope, left);
    store_lanes<Type>(static_cast<Value*>(arrays.second_result) + at, gradient * active.value, left);
  }
}

}  // namespace

void compute_gating(const Gating& arrays, std::int64_t begin, std::int64_t end) {
  HALFTUNE_FOR_TYPE(gate_range, arrays.type)(arrays, begin, end);
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics)

#else

void halftune::compute_gating(const Gating&, std::int64_t, std::int64_t) {
  throw std::logic_error("no AVX2");
}

#endif
