#pragma once

#include <ATen/core/Tensor.h>

#include "formats/gate_activation.h"

// activation(gate) * value. Only the operands are kept for the backward pass.
namespace halftune {

at::Tensor gated(GateActivation activation, const at::Tensor& gate, const at::Tensor& value);
inline at::Tensor gated_silu(const at::Tensor& gate, const at::Tensor& value) {
  return gated(GateActivation::silu, gate, value);
}

// The columns of `first`, and then those of the product.
at::Tensor gated_silu_after(const at::Tensor& first, const at::Tensor& gate, const at::Tensor& value);

// Of the two halves of the last axis. The gates come first, but last for the exact GELU, as in GEGLU.
at::Tensor gated(GateActivation activation, const at::Tensor& halves);
inline at::Tensor gated_silu(const at::Tensor& halves) { return gated(GateActivation::silu, halves); }
inline at::Tensor gated_gelu(const at::Tensor& halves) { return gated(GateActivation::gelu, halves); }

}  // namespace halftune
