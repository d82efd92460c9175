#include "nn/ops/pointwise.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <cmath>

#include "device/parallel.h"
#include "nn/cpu/gating.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/stretch.h"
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

constexpr std::int64_t gating_piece = 1 << 15;

bool has_own_gating(const at::Tensor& gate) { return target_of(gate.device()).is_cpu() && kernels_run(); }

// The product, or with a gradient, those of the two operands. All are contiguous.
variable_list own_gating(const at::Tensor& gate, const at::Tensor& value, const at::Tensor& gradient) {
  variable_list results = {at::empty_like(gate)};
  if (gradient.defined()) results.push_back(at::empty_like(gate));
  const Gating arrays{GateActivation::silu,
                      precision_of(gate.scalar_type()),
                      gate.const_data_ptr(),
                      value.const_data_ptr(),
                      gradient.defined() ? gradient.const_data_ptr() : nullptr,
                      results.front().mutable_data_ptr(),
                      results.back().mutable_data_ptr()};
  in_parallel(divided_up(gate.numel(), gating_piece), [&](std::int64_t index) {
    compute_gating(arrays, index * gating_piece, std::min((index + 1) * gating_piece, gate.numel()));
  });
  return results;
}

struct GatedSilu : torch::autograd::Function<GatedSilu> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& gate, const at::Tensor& value) {
    context->save_for_backward({gate, value});
    return has_own_gating(gate) ? own_gating(gate, value, {}).front() : at::silu(gate).mul_(value);
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    if (has_own_gating(saved[0])) return own_gating(saved[0], saved[1], gradients[0].contiguous());
    return {at::silu_backward(gradients[0] * saved[1], saved[0]), at::silu(saved[0]).mul_(gradients[0])};
  }
};

// Each contiguous row holds values and then as many gates. With a gradient, the result is that of the rows.
at::Tensor gate_halves(const at::Tensor& rows, const at::Tensor& gradient) {
  const std::int64_t width = rows.size(1) / 2;
  at::Tensor result = gradient.defined() ? at::empty_like(rows) : rows.new_empty({rows.size(0), width});
  const auto half = [&](const at::Tensor& tensor, std::int64_t index) {
    return static_cast<char*>(tensor.data_ptr()) + index * width * tensor.element_size();
  };
  const Precision type = precision_of(rows.scalar_type());
  const std::int64_t size = divided_up(gating_piece, width);
  in_parallel(divided_up(rows.size(0), size), [&](std::int64_t index) {
    const Stretch piece = Stretch{0, rows.size(0)}.piece(index, size);
    for (std::int64_t row = piece.first; row < piece.first + piece.count; ++row) {
      Gating arrays{GateActivation::gelu, type, half(rows, 2 * row + 1), half(rows, 2 * row)};
      arrays.result = half(result, gradient.defined() ? 2 * row + 1 : row);
      if (gradient.defined()) {
        arrays.gradient = half(gradient, row);
        arrays.second_result = half(result, 2 * row);
      }
      compute_gating(arrays, 0, width);
    }
  });
  return result;
}

struct GatedGelu : torch::autograd::Function<GatedGelu> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& rows) {
    context->save_for_backward({rows});
    return gate_halves(rows, {});
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    return {gate_halves(context->get_saved_variables()[0], gradients[0].contiguous())};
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

at::Tensor gated_silu(const at::Tensor& gate, const at::Tensor& value) {
  // An override can give the two projections different types.
  const at::ScalarType dtype = at::result_type(gate, value);
  const at::Tensor gates = gate.to(dtype).contiguous();
  const at::Tensor values = value.to(dtype).contiguous();
  if (gate.is_meta()) return traced(at::empty_like(gates), {gates, values}, {.saved = {gates, values}});
  return GatedSilu::apply(gates, values);
}

at::Tensor gated_gelu(const at::Tensor& values_and_gates) {
  if (!has_own_gating(values_and_gates)) {
    const auto halves = values_and_gates.chunk(2, -1);
    return halves[0] * at::gelu(halves[1]);
  }
  const at::Tensor rows = values_and_gates.flatten(0, -2).contiguous();
  const at::Tensor output =
      rows.is_meta() ? traced(rows.new_empty({rows.size(0), rows.size(1) / 2}), {rows}, {.saved = {rows}})
                     : GatedGelu::apply(rows);
  return output.unflatten(0, values_and_gates.sizes().slice(0, values_and_gates.dim() - 1));
}

at::Tensor rope(const at::Tensor& heads, const Rotation& rotation) {
  if (!heads.is_meta()) return Rotate::apply(heads, rotation);
  const std::int64_t scratch = (heads.element_size() < 4 ? 3 : 1) * wide_bytes(heads);
  return traced(
      at::empty_like(heads), {heads},
      {.saved = {rotation.cosines, rotation.sines}, .forward_scratch = scratch, .backward_scratch = scratch});
}

}  // namespace halftune
