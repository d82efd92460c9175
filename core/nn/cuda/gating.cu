// activation(gate) * value, or its gradients. A thread takes one pack.
#include "nn/cuda/gating.h"
#include "nn/cuda/rows.cuh"

namespace halftune::cuda {

HALFTUNE_KERNEL(gating, GatingArguments) {
  if (thread_index() >= given.packs) return;
  const auto [row, column] = pack_at(thread_index(), given.width);
  const Cursor at{0, static_cast<unsigned>(row), column, given.width - column};
  const Cursor::Fetched fetched[] = {at.fetch(given.gate), at.fetch(given.value),
                                     at.fetch(given.for_gate ? given.product : Rows())};
  Pack gate = *fetched[0];
  Pack value = *fetched[1];
  // Either activation is its input times a distribution function.
  Pack below;
  if (given.gelu) {
    HALFTUNE_EACH(each) below[each] = 0.5F * (1 + erff(gate[each] * 0.70710678F));
  } else {
    HALFTUNE_EACH(each) below[each] = sigmoid(gate[each]);
  }
  if (!given.for_gate) {
    HALFTUNE_EACH(each) value[each] *= gate[each] * below[each];
    return at.store(given.product, value);
  }
  const Pack gradient = *fetched[2];
  HALFTUNE_EACH(each) {
    const float input = gate[each];
    const float density =
        given.gelu ? 0.39894228F * __expf(-0.5F * input * input) : below[each] * (1 - below[each]);
    gate[each] = gradient[each] * value[each] * (below[each] + input * density);
    value[each] = gradient[each] * input * below[each];
  }
  at.store(given.for_gate, gate);
  at.store(given.for_value, value);
}

}  // namespace halftune::cuda
