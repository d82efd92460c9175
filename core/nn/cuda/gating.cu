// activation(gate) * value, or its gradients. A thread takes one pack.
#include "nn/cuda/device.cuh"
#include "nn/cuda/gating.h"

namespace halftune::cuda {

HALFTUNE_KERNEL(gating, GatingArguments) {
  if (thread_index() >= given.packs) return;
  const auto [row, column] = pack_at(thread_index(), given.width);
  const int left = given.width - column;
  const Index operand = row * given.stride + column;
  const Index result = row * given.product_stride + column;
  Pack gate = load_pack(given.gate, operand, left);
  Pack value = load_pack(given.value, operand, left);
  // Either activation is its input times a distribution function.
  Pack below;
  if (given.gelu) {
    HALFTUNE_EACH(each) below[each] = 0.5F * (1 + erff(gate[each] * 0.70710678F));
  } else {
    HALFTUNE_EACH(each) below[each] = sigmoid(gate[each]);
  }
  if (!given.for_gate) {
    HALFTUNE_EACH(each) value[each] *= gate[each] * below[each];
    return store_pack(given.product, result, left, value);
  }
  const Pack gradient = load_pack(given.product, result, left);
  HALFTUNE_EACH(each) {
    const float input = gate[each];
    const float density =
        given.gelu ? 0.39894228F * __expf(-0.5F * input * input) : below[each] * (1 - below[each]);
    gate[each] = gradient[each] * value[each] * (below[each] + input * density);
    value[each] = gradient[each] * input * below[each];
  }
  store_pack(given.for_gate, operand, left, gate);
  store_pack(given.for_value, operand, left, value);
}

}  // namespace halftune::cuda
