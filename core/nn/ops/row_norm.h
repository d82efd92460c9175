#pragma once

#include <ATen/core/Tensor.h>

// Residual sums, and the norms along the last axis that follow them.
namespace halftune {

// values * (1 + scale) + shift. Each is [batch, 1, width], and the shift or both may be undefined.
struct Modulation {
  at::Tensor scale, shift;
};

enum class NormScale { weight, one_plus_weight };

// Statistics are fp32, whatever the input's type and size.
struct Norm {
  bool centred = false;  // a LayerNorm, or else an RMSNorm
  double epsilon = 0;
  at::ScalarType dtype = at::kFloat;  // of the output
  // A LayerNorm has both or neither. An RMSNorm may have the weight.
  at::Tensor weight, bias;
  NormScale weight_as = NormScale::weight;
  Modulation modulation;
};

// The sum that runs through a block. An addition is put off until the sum is needed, so that the next norm's
// kernel can make it. That kernel also adds up the sum's two gradients.
class Residual {
 public:
  explicit Residual(at::Tensor tokens) : tokens_(std::move(tokens)) {}

  // Of the stream's shape. With a gate, [batch, 1, width], the stream keeps its type.
  Residual& add(at::Tensor update, at::Tensor gate = {});
  // The same for the update's RMSNorm, which has a weight and no modulation.
  Residual& add_normed(const at::Tensor& update, const Norm& norm, const at::Tensor& gate);
  // To an fp32 stream, and in fp32 whatever the norm's type is.
  Residual& add_wide_norm(const at::Tensor& update, const Norm& norm);
  const at::Tensor& sum();

  // The backward pass keeps one tensor: the sum, or its normalised values where those are no larger. It keeps
  // an update only if that has a norm, or a gate that needs a gradient.
  at::Tensor normed(const Norm& norm);

 private:
  at::Tensor by_kernel(const Norm* norm);

  at::Tensor tokens_, update_, gate_;
  std::optional<double> update_epsilon_;  // set if the kernel is to normalise the update
};

inline at::Tensor row_norm(const at::Tensor& tokens, const Norm& norm) {
  return Residual(tokens).normed(norm);
}

// The last two steps of a norm, for a caller that must see what lies between them.
at::Tensor weighted(const at::Tensor& unit, const Norm& norm);
at::Tensor modulated(const at::Tensor& tokens, const Modulation& modulation);

}  // namespace halftune
