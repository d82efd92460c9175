#include "nn/cpu/rivals.h"

#include <stdexcept>

#ifdef __x86_64__

#include <cmath>

#include "nn/cpu/lanes.h"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace halftune {
namespace {

// All ones in the lanes that are inside the row, and not the target's. Columns are exact in fp32.
HALFTUNE_AVX2 inline __m256 rival_lanes(std::int64_t at, std::int64_t width, std::int64_t target) {
  const __m256 columns = _mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7) + static_cast<float>(at);
  return _mm256_and_ps(_mm256_cmp_ps(columns, _mm256_set1_ps(static_cast<float>(width)), _CMP_LT_OQ),
                       _mm256_cmp_ps(columns, _mm256_set1_ps(static_cast<float>(target)), _CMP_NEQ_OQ));
}

HALFTUNE_AVX2 __attribute__((flatten)) void add_rivals_of(const RivalRows arrays, std::int64_t token) {
  const std::int64_t width = arrays.width;
  const std::int64_t target = arrays.targets[token] - arrays.first;
  float* row = arrays.logits + token * width;
  __m256 peaks = _mm256_set1_ps(arrays.peak[token]);
  for (std::int64_t at = 0; at < width; at += lanes) {
    __m256 logits = load_lanes<Precision::fp32>(row + at, width - at);
    if (arrays.cap > 0) {
      logits = (sigmoid_lanes(logits * (2 / arrays.cap)) - 0.5F) * (2 * arrays.cap);
      store_lanes<Precision::fp32>(row + at, logits, width - at);
    }
    peaks = _mm256_max_ps(peaks, _mm256_blendv_ps(peaks, logits, rival_lanes(at, width, target)));
  }
  if (target >= 0 && target < width) arrays.target_logit[token] = row[target];
  float peak = peaks[0];
  for (std::int64_t lane = 1; lane < lanes; ++lane) peak = std::fmax(peak, peaks[lane]);

  const float flattening = arrays.cap > 0 ? 1 / (arrays.cap * arrays.cap) : 0;
  __m256 sums = _mm256_setzero_ps();
  for (std::int64_t at = 0; at < width; at += lanes) {
    const __m256 logits = load_lanes<Precision::fp32>(row + at, width - at);
    const __m256 masses = _mm256_and_ps(power_of_two((logits - peak) * std::numbers::log2e_v<float>),
                                        rival_lanes(at, width, target));
    sums += masses;
    store_lanes<Precision::fp32>(row + at, masses * (1.0F - logits * flattening * logits), width - at);
  }
  arrays.fade[token] = std::exp(arrays.peak[token] - peak);
  arrays.mass[token] = arrays.mass[token] * arrays.fade[token] + sum_of_lanes(sums);
  arrays.peak[token] = peak;
}

}  // namespace

void add_rivals(const RivalRows& arrays, Stretch tokens) {
  for (std::int64_t index = 0; index < tokens.count; ++index) add_rivals_of(arrays, tokens.first + index);
}

}  // namespace halftune
// NOLINTEND(portability-simd-intrinsics)

#else

void halftune::add_rivals(const RivalRows&, Stretch) { throw std::logic_error("no AVX2"); }

#endif
