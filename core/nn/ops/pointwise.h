#pragma once

#include <ATen/core/Tensor.h>

// A transformer's operations between its products. Each keeps less for the backward pass than autograd would.
namespace halftune {

// Each returns its input's dtype.
at::Tensor group_norm(const at::Tensor& map, std::int64_t groups, const at::Tensor& weight,
                      const at::Tensor& bias, double epsilon);
at::Tensor layer_norm(const at::Tensor& tokens, const at::Tensor& weight, const at::Tensor& bias,
                      double epsilon);

// Scales each vector along the last axis to a mean square of 1, in fp32, and rounds it to the dtype.
at::Tensor rms_norm(const at::Tensor& input, double epsilon, at::ScalarType dtype);

// silu(gate) * value
at::Tensor gated_silu(const at::Tensor& gate, const at::Tensor& value);

// The first half of the last axis, times the GELU of the second.
at::Tensor gated_gelu(const at::Tensor& values_and_gates);

// For each token, [tokens, 1, head width] in fp32. The sines of a head's first half are negated.
struct Rotation {
  at::Tensor cosines;
  at::Tensor sines;
};

// Turns [tokens, heads, head width] in pairs, one from each half of a head.
at::Tensor rope(const at::Tensor& heads, const Rotation& rotation);

}  // namespace halftune
