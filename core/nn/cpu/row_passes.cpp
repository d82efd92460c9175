#include "nn/cpu/row_passes.h"

#include <stdexcept>

#ifdef __x86_64__

#include <cmath>

#include "nn/cpu/lanes.h"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace halftune {
namespace {

template <Precision Type>
HALFTUNE_AVX2 float mean_product(const Stored<Type>* one, const Stored<Type>* other, std::int64_t width) {
  __m256 sums = _mm256_setzero_ps();
  for (std::int64_t at = 0; at < width; at += lanes)
    sums += load_lanes<Type>(one + at) * load_lanes<Type>(other + at);
  sums = _mm256_hadd_ps(sums, sums);
  sums = _mm256_hadd_ps(sums, sums);
  return (sums[0] + sums[lanes / 2]) / static_cast<float>(width);
}

template <Precision Type>
HALFTUNE_AVX2 __attribute__((flatten)) void normalise_rows_of(const RmsRows& arrays, Stretch rows) {
  const std::int64_t width = arrays.width;
  for (std::int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    const auto* input = static_cast<const Stored<Type>*>(arrays.input) + row * width;
    auto* result = static_cast<Stored<Type>*>(arrays.result) + row * width;
    if (arrays.gradient == nullptr) {
      const float factor = 1 / std::sqrt(mean_product<Type>(input, input, width) + arrays.epsilon);
      arrays.factors[row] = factor;
      for (std::int64_t at = 0; at < width; at += lanes)
        store_lanes<Type>(result + at, load_lanes<Type>(input + at) * factor, lanes);
      continue;
    }
    const auto* gradient = static_cast<const Stored<Type>*>(arrays.gradient) + row * width;
    const float along = mean_product<Type>(gradient, input, width);
    const float factor = arrays.factors[row];
    for (std::int64_t at = 0; at < width; at += lanes) {
      const __m256 across = load_lanes<Type>(gradient + at) - load_lanes<Type>(input + at) * along;
      store_lanes<Type>(result + at, across * factor, lanes);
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

void normalise_rows(const RmsRows& arrays, Stretch rows) {
  HALFTUNE_FOR_TYPE(normalise_rows_of, arrays.type)(arrays, rows);
}

void turn_rows(const TurnedRows& arrays, Stretch rows) {
  HALFTUNE_FOR_TYPE(turn_rows_of, arrays.type)(arrays, rows);
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics)

#else

void halftune::normalise_rows(const RmsRows&, Stretch) { throw std::logic_error("no AVX2"); }

void halftune::turn_rows(const TurnedRows&, Stretch) { throw std::logic_error("no AVX2"); }

#endif
