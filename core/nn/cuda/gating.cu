// activation(gate) * value, or its gradients. A thread takes one pack.
#include "nn/cuda/gating.h"
#include "nn/cuda/rows.cuh"

namespace halftune::cuda {

struct Activated {
  float value, slope;
};

// All but the sigmoid are their input times a distribution function.
__device__ inline Activated activated(Gate activation, float input) {
  if (activation == Gate::gelu) {
    const float below = 0.5F * (1 + erff(input * 0.70710678F));
    return {input * below, below + input * 0.39894228F * __expf(-0.5F * input * input)};
  }
  // (1 + tanh(x)) / 2 is sigmoid(2x).
  const float linear = activation == Gate::gelu_tanh ? 1.59576912F : 1;
  const float cubic = activation == Gate::gelu_tanh ? 0.07135482F * input * input : 0;
  const float below = sigmoid(input * (linear + cubic));
  const float density = below * (1 - below) * (linear + 3 * cubic);
  if (activation == Gate::sigmoid) return {below, density};
  return {input * below, below + input * density};
}

HALFTUNE_KERNEL(gating, GatingArguments) {
  if (thread_index() >= given.packs) return;
  const auto [row, column] = pack_at(thread_index(), given.width);
  const Cursor at{0, static_cast<unsigned>(row), column, given.width - column};
  const Cursor::Fetched fetched[] = {at.fetch(given.gate), at.fetch(given.value),
                                     at.fetch(given.for_gate ? given.product : Rows())};
  Pack gate = *fetched[0];
  Pack value = *fetched[1];
  if (!given.for_gate) {
    HALFTUNE_EACH(each) value[each] *= activated(given.activation, gate[each]).value;
    return at.store(given.product, value);
  }
  const Pack gradient = *fetched[2];
  HALFTUNE_EACH(each) {
    const Activated active = activated(given.activation, gate[each]);
    gate[each] = gradient[each] * value[each] * active.slope;
    value[each] = gradient[each] * active.value;
  }
  at.store(given.for_gate, gate);
  at.store(given.for_value, value);
}

}  // namespace halftune::cuda
