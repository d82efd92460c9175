#include "nn/ops/rms_norm.h"

#include "nn/cpu/processor.h"
#include "nn/cpu/row_passes.h"
#include "nn/ops/rowwise.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

TypedArray typed(const at::Tensor& tensor) {
  return tensor.defined() ? TypedArray{tensor.data_ptr(), precision_of(tensor.scalar_type())} : TypedArray();
}

// What the CPU's kernel keeps for the backward pass.
struct Kept {
  at::Tensor units, factors;
};

at::Tensor by_cpu_kernel(decltype(normalise_rows)* kernel, const at::Tensor& any_rows, at::ScalarType dtype,
                         const Norm& norm, const Kept& kept) {
  const at::Tensor rows = any_rows.contiguous();
  const at::Tensor weight = norm.weight.defined() ? norm.weight.contiguous() : norm.weight;
  at::Tensor result = rows.new_empty(rows.sizes(), dtype);
  const RmsRows arrays{
      .width = rows.size(-1),
      .input = typed(rows),
      .result = typed(result),
      .units = kept.units.defined() ? typed(kept.units) : TypedArray{nullptr, precision_of(norm.dtype)},
      .factors = kept.factors.defined() ? kept.factors.data_ptr<float>() : nullptr,
      .weight = typed(weight),
      .weight_offset = norm.weight_as == NormScale::weight ? 0.0F : 1.0F,
      .epsilon = static_cast<float>(norm.epsilon)};
  for_stretches_of_rows(rows, [&](Stretch stretch) { kernel(arrays, stretch); });
  return result;
}

struct CpuRms : torch::autograd::Function<CpuRms> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const Norm& norm,
                            at::ScalarType dtype) {
    Kept kept{.factors = input.new_empty({input.numel() / input.size(-1)}, at::kFloat)};
    // Without a weight, they are the result.
    if (norm.weight.defined()) kept.units = input.new_empty(input.sizes(), norm.dtype);
    at::Tensor output = by_cpu_kernel(normalise_rows, input, dtype, norm, kept);
    context->save_for_backward({kept.units.defined() ? kept.units : output, kept.factors});
    remember(context,
             std::pair(Norm{.weight = norm.weight, .weight_as = norm.weight_as}, input.scalar_type()));
    return output;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const auto& [norm, dtype] = remembered<std::pair<Norm, at::ScalarType>>(context);
    return {by_cpu_kernel(normalise_rows_backward, gradients[0], dtype, norm, {saved[0], saved[1]}), {}, {}};
  }
};

at::Tensor cpu_rms(const at::Tensor& input, const Norm& norm, at::ScalarType dtype) {
  if (input.is_meta()) {
    const at::Tensor output = input.new_empty(input.sizes(), dtype);
    if (!norm.weight.defined()) return traced(output, {input}, {.saved = {output}});
    const auto unit_bytes = static_cast<std::int64_t>(at::elementSize(norm.dtype));
    return traced(output, {input}, {.saved_privately = input.numel() * unit_bytes});
  }
  if (at::GradMode::is_enabled() && input.requires_grad()) return CpuRms::apply(input, norm, dtype);
  return by_cpu_kernel(normalise_rows, input, dtype, norm, {});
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

at::Tensor unit_rms(const at::Tensor& input, double epsilon, at::ScalarType dtype) {
  if (!input.is_meta()) return UnitRms::apply(input, epsilon, dtype);
  const at::Tensor output = at::empty_like(input, dtype);
  return traced(output, {input},
                {.saved = {output},
                 .forward_scratch = (input.element_size() < 4 ? 2 : 1) * wide_bytes(input),
                 .backward_scratch = 3 * wide_bytes(input)});
}

}  // namespace

at::Tensor rms_norm(const at::Tensor& input, const Norm& norm, bool wide) {
  const at::ScalarType dtype = wide ? at::kFloat : norm.dtype;
  if (!target_of(input.device()).is_cpu() || !kernels_run() || input.size(-1) % 8 != 0)
    return weighted(unit_rms(input, norm.epsilon, dtype), norm);
  if (!norm.weight.requires_grad()) return cpu_rms(input, norm, dtype);
  return weighted(cpu_rms(input, {.epsilon = norm.epsilon, .dtype = dtype}, dtype), norm);
}

}  // namespace halftune
