#include "nn/cpu/row_passes.h"

#include <stdexcept>

#ifdef __x86_64__

#include <cmath>

#include "nn/cpu/lanes.h"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace halftune {
namespace {

// A row meets up to four types, so they are told apart as it runs.
HALFTUNE_AVX2 inline __m256 load_any(const TypedArray& array, std::int64_t at) {
  if (array.type == Precision::fp32)
    return load_lanes<Precision::fp32>(static_cast<const float*>(array.values) + at);
  const auto* from = static_cast<const std::uint16_t*>(array.values) + at;
  return array.type == Precision::fp16 ? load_lanes<Precision::fp16>(from)
                                       : load_lanes<Precision::bf16>(from);
}

HALFTUNE_AVX2 inline void store_any(const TypedArray& array, std::int64_t at, __m256 values) {
  if (array.type == Precision::fp32)
    return store_lanes<Precision::fp32>(static_cast<float*>(array.values) + at, values, lanes);
  auto* to = static_cast<std::uint16_t*>(array.values) + at;
  if (array.type == Precision::fp16) return store_lanes<Precision::fp16>(to, values, lanes);
  store_lanes<Precision::bf16>(to, values, lanes);
}

HALFTUNE_AVX2 inline float mean_of(__m256 sums, std::int64_t width) {
  return sum_of_lanes(sums) / static_cast<float>(width);
}

HALFTUNE_AVX2 inline __m256 weighed(const RmsRows& arrays, std::int64_t at, __m256 values) {
  return arrays.weight.values == nullptr ? values
                                         : values * (load_any(arrays.weight, at) + arrays.weight_offset);
}

// These two copy their arguments, which no store can then be thought to change.
HALFTUNE_AVX2 __attribute__((flatten)) void forward_rows(const RmsRows arrays, Stretch rows) {
  const std::int64_t width = arrays.width;
  std::array<float, lanes> scratch{};
  const bool keeps = arrays.units.values != nullptr;
  const TypedArray units = keeps ? arrays.units : TypedArray{scratch.data(), arrays.units.type};
  for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    const std::int64_t start = row * width;
    __m256 sums = _mm256_setzero_ps();
    for (std::int64_t at = 0; at < width; at += lanes) {
      const __m256 values = load_any(arrays.input, start + at);
      sums += values * values;
    }
    const float factor = 1 / std::sqrt(mean_of(sums, width) + arrays.epsilon);
    if (arrays.factors != nullptr) arrays.factors[row] = factor;
    for (std::int64_t at = 0; at < width; at += lanes) {
      const std::int64_t place = keeps ? start + at : 0;
      store_any(units, place, load_any(arrays.input, start + at) * factor);
      store_any(arrays.result, start + at, weighed(arrays, at, load_any(units, place)));
    }
  }
}

HALFTUNE_AVX2 __attribute__((flatten)) void backward_rows(const RmsRows arrays, Stretch rows) {
  const std::int64_t width = arrays.width;
  for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    const std::int64_t start = row * width;
    __m256 sums = _mm256_setzero_ps();
    for (std::int64_t at = 0; at < width; at += lanes)
      sums += weighed(arrays, at, load_any(arrays.input, start + at)) * load_any(arrays.units, start + at);
    const float along = mean_of(sums, width);
    const float factor = arrays.factors[row];
    for (std::int64_t at = 0; at < width; at += lanes) {
      const __m256 gradient = weighed(arrays, at, load_any(arrays.input, start + at));
      store_any(arrays.result, start + at, (gradient - load_any(arrays.units, start + at) * along) * factor);
    }
  }
}

template <Precision Type>
HALFTUNE_AVX2 __attribute__((flatten)) void turn_rows_of(const TurnedRows& arrays, Stretch rows) {
  const std::int64_t width = arrays.width;
  const std::int64_t half = arrays.turned / 2;
  for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    const auto* input = static_cast<const Stored<Type>*>(arrays.input) + row * width;
    auto* result = static_cast<Stored<Type>*>(arrays.result) + row * width;
    const std::int64_t token = row / arrays.heads % arrays.tokens;
    const std::int64_t angles = token * arrays.turned;
    const float gain = arrays.gains == nullptr ? 1 : arrays.gains[token];
    for (std::int64_t at = arrays.turned; at < width; at += lanes)
      store_lanes<Type>(result + at, load_lanes<Type>(input + at) * gain, lanes);
    for (std::int64_t at = 0; at < arrays.turned; at += lanes) {
      const __m256 own = load_lanes<Type>(input + at);
      const __m256 partners = arrays.pairs_halves
                                  ? load_lanes<Type>(input + (at < half ? at + half : at - half))
                                  : _mm256_permute_ps(own, 0xb1);
      const __m256 sines = _mm256_loadu_ps(arrays.sines + angles + at) * arrays.direction;
      store_lanes<Type>(result + at,
                        (own * _mm256_loadu_ps(arrays.cosines + angles + at) + partners * sines) * gain,
                        lanes);
    }
  }
}

}  // namespace

void normalise_rows(const RmsRows& arrays, Stretch rows) { forward_rows(arrays, rows); }

void normalise_rows_backward(const RmsRows& arrays, Stretch rows) { backward_rows(arrays, rows); }

void turn_rows(const TurnedRows& arrays, Stretch rows) {
  HALFTUNE_FOR_TYPE(turn_rows_of, arrays.type)(arrays, rows);
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics)

#else

void halftune::normalise_rows(const RmsRows&, Stretch) { throw std::logic_error("no AVX2"); }

void halftune::normalise_rows_backward(const RmsRows&, Stretch) { throw std::logic_error("no AVX2"); }

void halftune::turn_rows(const TurnedRows&, Stretch) { throw std::logic_error("no AVX2"); }

#endif
