#include "nn/ops/pointwise.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cmath>

#include "nn/precision.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Given fp32 parameters, the CPU's norms keep their statistics in fp32, not in the input's type. The
// gradients of parameters that train are sums over every pixel, and need the input in fp32 too.
template <typename Norm>
at::Tensor normalised(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                      const Norm& norm) {
  if (weight.requires_grad()) return norm(input.to(at::kFloat), weight, bias).to(input.scalar_type());
  const at::ScalarType dtype = product_dtype(input.scalar_type(), input.device());
  return norm(input, weight.to(dtype), bias.to(dtype));
}

// It keeps its input.
at::Tensor traced_norm(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  return traced(at::empty_like(input), {input, weight, bias}, {.saved = {input}});
}

struct UnitRms : torch::autograd::Function<UnitRms> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, double epsilon,
                            at::ScalarType dtype) {
    const at::Tensor wide = input.to(at::kFloat);
    const at::Tensor factor = wide.square().mean(-1, /*keepdim=*/true).add_(epsilon).rsqrt_();
    at::Tensor output = (wide * factor).to(dtype);
    context->save_for_backward({output, factor});
    context->saved_data["dtype"] = input.scalar_type();
    return output;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor unit = saved[0].to(at::kFloat);
    const at::Tensor gradient = gradients[0].to(at::kFloat);
    const at::Tensor along = (gradient * unit).mean(-1, /*keepdim=*/true);
    return {
        at::addcmul(gradient, unit, along, -1).mul_(saved[1]).to(context->saved_data["dtype"].toScalarType()),
        {},
        {}};
  }
};

at::Tensor rotate_pairs(const at::Tensor& heads, const Rotation& rotation, double direction) {
  const at::Tensor wide = heads.to(at::kFloat);
  const at::Tensor partners = rotation.pairing == Pairing::halves
                                  ? wide.roll(heads.size(-1) / 2, -1)
                                  : wide.unflatten(-1, {-1, 2}).flip(-1).flatten(-2);
  return (wide * rotation.cosines).addcmul_(partners, rotation.sines, direction).to(heads.scalar_type());
}

struct Rotate : torch::autograd::Function<Rotate> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& heads, const Rotation& rotation) {
    context->save_for_backward({rotation.cosines, rotation.sines});
    context->saved_data["pairing"] = static_cast<std::int64_t>(rotation.pairing);
    return rotate_pairs(heads, rotation, 1);
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const Rotation rotation{saved[0], saved[1], static_cast<Pairing>(context->saved_data["pairing"].toInt())};
    return {rotate_pairs(gradients[0], rotation, -1), {}};
  }
};

}  // namespace

at::Tensor group_norm(const at::Tensor& map, std::int64_t groups, const at::Tensor& weight,
                      const at::Tensor& bias, double epsilon) {
  return normalised(map, weight, bias, [&](const auto& input, const auto& scale, const auto& shift) {
    if (!input.is_meta()) return at::group_norm(input, groups, scale, shift, epsilon);
    // Only the CPU's kernel takes a map with its channels last.
    return traced_norm(target_of(input.device()).is_cpu() ? input : input.contiguous(), scale, shift);
  });
}

at::Tensor layer_norm(const at::Tensor& tokens, const at::Tensor& weight, const at::Tensor& bias,
                      double epsilon) {
  return normalised(tokens, weight, bias, [&](const auto& input, const auto& scale, const auto& shift) {
    if (input.is_meta()) return traced_norm(input.contiguous(), scale, shift);
    return at::layer_norm(input, scale.sizes(), scale, shift, epsilon);
  });
}

at::Tensor rms_norm(const at::Tensor& input, double epsilon, at::ScalarType dtype) {
  if (!input.is_meta()) return UnitRms::apply(input, epsilon, dtype);
  const at::Tensor output = at::empty_like(input, dtype);
  return traced(output, {input},
                {.saved = {output},
                 .forward_scratch = (input.element_size() < 4 ? 2 : 1) * wide_bytes(input),
                 .backward_scratch = 3 * wide_bytes(input)});
}

at::Tensor rope(const at::Tensor& heads, const Rotation& rotation) {
  if (!heads.is_meta()) return Rotate::apply(heads, rotation);
  const std::int64_t scratch = (heads.element_size() < 4 ? 3 : 1) * wide_bytes(heads);
  return traced(
      at::empty_like(heads), {heads},
      {.saved = {rotation.cosines, rotation.sines}, .forward_scratch = scratch, .backward_scratch = scratch});
}

}  // namespace halftune
