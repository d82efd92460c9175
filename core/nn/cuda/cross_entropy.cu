// Adds a panel of logits to the sums of a softmax that leaves out the target. A block takes a token.
#include "nn/cuda/cross_entropy.h"
#include "nn/cuda/device.cuh"

namespace halftune::cuda {

HALFTUNE_KERNEL(add_rivals, RivalsArguments) {
  const Index token = blockIdx.x;
  const Index start = token * given.width;
  const Index target_place = given.targets[token] - given.first;
  const int target = target_place >= 0 && target_place < given.width ? static_cast<int>(target_place) : -1;
  const auto own = static_cast<int>(threadIdx.x) * pack_size;
  const auto step = static_cast<int>(blockDim.x) * pack_size;
  const auto capped = [&](float logit) {
    return given.cap > 0 ? given.cap * tanhf(logit / given.cap) : logit;
  };
  const auto rivals_from = [&](int column) {
    Pack logits = load_pack(given.logits, start + column, given.width - column);
    HALFTUNE_EACH(each) {
      const bool is_rival = column + each != target && column + each < given.width;
      logits[each] = is_rival ? capped(logits[each]) : __uint_as_float(0xff800000U);
    }
    return logits;
  };
  if (threadIdx.x == 0 && target >= 0) given.target_logit[token] = capped(load(given.logits, start + target));
  const float earlier_peak = given.peak[token];
  float peak = earlier_peak;
  for (int column = own; column < given.width; column += step) {
    const Pack logits = rivals_from(column);
    HALFTUNE_EACH(each) peak = fmaxf(peak, logits[each]);
  }
  // With more than one warp, this is also the barrier between those reads and the writes.
  peak = over_block(peak, Largest());
  float mass = 0;
  for (int column = own; column < given.width; column += step) {
    Pack masses = rivals_from(column);
    HALFTUNE_EACH(each) {
      const float logit = masses[each];
      masses[each] = __expf(logit - peak);
      mass += masses[each];
      if (given.cap > 0 && masses[each] > 0) masses[each] *= 1 - logit * logit / (given.cap * given.cap);
    }
    store_pack(given.logits, start + column, given.width - column, masses);
  }
  mass = over_block(mass);
  if (threadIdx.x != 0) return;
  const float fade = __expf(earlier_peak - peak);
  given.peak[token] = peak;
  given.mass[token] = given.mass[token] * fade + mass;
  given.fade[token] = fade;
}

}  // namespace halftune::cuda
