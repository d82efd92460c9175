#pragma once

#include <cstdint>

#include "base/choices.h"
#include "formats/gate_activation.h"

// activation(gate) * value and its gradients, each in one pass, in fp32 and with one rounding.
namespace halftune {

// Contiguous arrays of one type.
struct Gating {
  GateActivation activation = GateActivation::silu;
  Precision type = Precision::fp32;
  const void* gate = nullptr;
  const void* value = nullptr;
  // If set, the results are the gradients of the gate and the value.
  const void* gradient = nullptr;
  void* result = nullptr;
  void* second_result = nullptr;
};

void compute_gating(const Gating& arrays, std::int64_t begin, std::int64_t end);

}  // namespace halftune
