#pragma once

#include <ATen/core/Tensor.h>

// activation(gate) * value. Only the operands are kept for the backward pass.
namespace halftune {

at::Tensor gated_silu(const at::Tensor& gate, const at::Tensor& value);

// The columns of `first`, and then those of the product.
at::Tensor gated_silu_after(const at::Tensor& first, const at::Tensor& gate, const at::Tensor& value);

// These take the two halves of the last axis.
at::Tensor gated_silu(const at::Tensor& gates_and_values);
at::Tensor gated_gelu(const at::Tensor& values_and_gates);

}  // namespace halftune
