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

// Which two values of a head turn together: one from each half, or neighbours.
enum class Pairing { halves, neighbours };

// For each token, [tokens, 1, head width] in fp32. The sine of each pair's first value is negated.
struct Rotation {
  at::Tensor cosines;
  at::Tensor sines;
  Pairing pairing = Pairing::halves;
};

// Turns [..., tokens, heads, head width] in pairs.
at::Tensor rope(const at::Tensor& heads, const Rotation& rotation);

}  // namespace halftune
