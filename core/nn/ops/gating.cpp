#include "nn/ops/gating.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "nn/cpu/gating.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/stretch.h"
#include "nn/cuda/gating.h"
#include "nn/fast_path.h"
#include "nn/ops/rowwise.h"
#include "nn/ops/split.h"
#include "nn/precision.h"
#include "nn/remakeable.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

const FastPart fast_gating("gating", [](TrialInputs& trial) {
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;
  for (const auto& [width, dtype] :
       {std::pair(2 * 13, trial.half), {2 * 328, trial.half}, {2 * 20, at::kFloat}}) {
    const at::Tensor both = inputs.emplace_back(trial.normal({3, 7, width}, dtype, 3).requires_grad_());
    const auto halves = split_views(both, {width / 2, width / 2});
    outputs.insert(outputs.end(),
                   {gated_silu(both), gated_gelu(both), gated_silu_after(both, halves[1], halves[0]),
                    gated(GateActivation::gelu_tanh, both), gated(GateActivation::sigmoid, both)});
  }
  return trial.with_gradients(outputs, inputs);
});

// Matrices whose rows are contiguous.
struct GateAndValue {
  at::Tensor gate, value;
};

cuda::Gate kernel_activation(GateActivation activation) {
  constexpr std::array same = {cuda::Gate::silu, cuda::Gate::gelu, cuda::Gate::gelu_tanh,
                               cuda::Gate::sigmoid};
  return same.at(static_cast<std::size_t>(activation));
}

// Writes the product. Given places for the operands' gradients, it reads the product's instead.
void gate_on_gpu(GateActivation activation, const GateAndValue& operands, const at::Tensor& product,
                 const GateAndValue& gradients) {
  const std::int64_t packs = product.size(0) * divided_up(product.size(1), cuda::pack_size);
  cuda::launch(
      {"gating", "gating"}, product.device(), cuda::Grid::over(packs),
      cuda::GatingArguments{rows_of(operands.gate), rows_of(operands.value), rows_of(product),
                            rows_of(gradients.gate), rows_of(gradients.value),
                            static_cast<int>(product.size(1)), packs, kernel_activation(activation)});
}

void gate_on_cpu(GateActivation activation, const GateAndValue& operands, const at::Tensor& product,
                 const GateAndValue& gradients) {
  const std::int64_t width = product.size(1);
  const Precision type = precision_of(product.scalar_type());
  for_stretches_of_rows(product, [&](Stretch piece) {
    for (std::int64_t row = piece.first; row < piece.first + piece.count; ++row) {
      const auto row_of = [&](const at::Tensor& matrix) {
        return static_cast<char*>(matrix.data_ptr()) + row * matrix.stride(0) * matrix.element_size();
      };
      Gating arrays{activation, type, row_of(operands.gate), row_of(operands.value)};
      arrays.result = row_of(gradients.gate.defined() ? gradients.gate : product);
      if (gradients.gate.defined()) {
        arrays.gradient = row_of(product);
        arrays.second_result = row_of(gradients.value);
      }
      compute_gating(arrays, 0, width);
    }
  });
}

void activate(GateActivation activation, const at::Tensor& gate, at::Tensor result) {
  switch (activation) {
    case GateActivation::silu:
      at::silu_out(result, gate);
      break;
    case GateActivation::gelu:
      at::gelu_out(result, gate);
      break;
    case GateActivation::gelu_tanh:
      at::gelu_out(result, gate, "tanh");
      break;
    case GateActivation::sigmoid:
      at::sigmoid_out(result, gate);
      break;
  }
}

void multiply_by_slope(GateActivation activation, const at::Tensor& gate, at::Tensor gradient) {
  switch (activation) {
    case GateActivation::silu:
      at::silu_backward_out(gradient, gradient, gate);
      break;
    case GateActivation::gelu:
      at::gelu_backward_out(gradient, gradient, gate);
      break;
    case GateActivation::gelu_tanh:
      at::gelu_backward_out(gradient, gradient, gate, "tanh");
      break;
    case GateActivation::sigmoid:
      at::sigmoid_backward_out(gradient, gradient, gate.sigmoid());
      break;
  }
}

void gate_plainly(GateActivation activation, const GateAndValue& operands, const at::Tensor& product,
                  const GateAndValue& gradients) {
  const auto& [gate, value] = operands;
  const at::Tensor activated = gradients.gate.defined() ? gradients.value : product;
  activate(activation, gate, activated);
  activated.mul_(gradients.gate.defined() ? product : value);
  if (!gradients.gate.defined()) return;
  at::Tensor for_gate = gradients.gate;
  multiply_by_slope(activation, gate, at::mul_out(for_gate, product, value));
}

auto* gating_on(at::Device device) {
  if (fast_gating.runs_on(device)) return gate_on_gpu;
  return device.is_cpu() && kernels_run() ? gate_on_cpu : gate_plainly;
}

at::Tensor as_matrix(const at::Tensor& rows) { return at::atleast_2d(rows).flatten(0, -2); }

GateAndValue matrices_of(variable_list inputs, GateActivation activation) {
  std::ranges::transform(inputs, inputs.begin(), as_matrix);
  if (inputs.size() == 2) return {inputs[0], inputs[1]};
  const auto halves = inputs[0].chunk(2, 1);
  const bool gate_is_last = activation == GateActivation::gelu;
  return {halves[gate_is_last ? 1 : 0], halves[gate_is_last ? 0 : 1]};
}

// With room for so many columns before the product.
at::Tensor empty_product(at::TensorList inputs, std::int64_t before) {
  std::vector<std::int64_t> shape = inputs[0].sizes().vec();
  shape.back() = before + shape.back() / (inputs.size() == 1 ? 2 : 1);
  return inputs[0].new_empty(shape);
}

struct Gated : torch::autograd::Function<Gated> {
  struct Memo {
    GateActivation activation;
    std::int64_t before;
    std::vector<GradientPlace> places;
  };

  static at::Tensor forward(AutogradContext* context, at::TensorList inputs,
                            const std::optional<at::Tensor>& first, GateActivation activation) {
    const std::int64_t before = first ? first->size(-1) : 0;
    context->save_for_backward(inputs.vec());
    remember(context, Memo{activation, before, std::vector<GradientPlace>(inputs.begin(), inputs.end())});
    at::Tensor product = empty_product(inputs, before);
    if (first) product.narrow(-1, 0, before).copy_(*first);
    gating_on(product.device())(activation, matrices_of(inputs.vec(), activation),
                                as_matrix(product).slice(1, before), {});
    return product;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const auto& [activation, before, places] = remembered<Memo>(context);
    variable_list results;
    results.reserve(places.size() + 2);
    for (const GradientPlace& place : places) results.push_back(place.take());
    gating_on(gradients[0].device())(activation, matrices_of(context->get_saved_variables(), activation),
                                     with_contiguous_rows(as_matrix(gradients[0]).slice(1, before)),
                                     matrices_of(results, activation));
    results.push_back(before > 0 ? gradients[0].narrow(-1, 0, before) : at::Tensor());
    results.emplace_back();
    return results;
  }
};

at::Tensor product_of(variable_list inputs, GateActivation activation, const at::Tensor& first) {
  if (!inputs[0].is_meta()) return Gated::apply(at::TensorList(inputs), if_defined(first), activation);
  const Cost cost{.saved = inputs};
  const at::Tensor product = empty_product(inputs, first.defined() ? first.size(-1) : 0);
  inputs.push_back(first);
  return traced(product, inputs, cost);
}

// Of one tensor's halves, or of two tensors.
at::Tensor gated_inputs(variable_list inputs, GateActivation activation, const at::Tensor& first = {}) {
  at::ScalarType dtype = at::result_type(inputs.front(), inputs.back());
  // An override can give the projections different types.
  if (first.defined()) dtype = at::promote_types(dtype, first.scalar_type());
  for (at::Tensor& input : inputs) {
    input = with_contiguous_rows(input.to(dtype));
    // Columns keep all of their product for the backward pass, which on the fast path the heads' norms do
    // anyway.
    const bool are_columns = input.dim() < 3 || input.stride(-3) == input.size(-2) * input.stride(-2);
    if (!are_columns || (input.requires_grad() && !fast_gating.runs_on(input.device())))
      input = input.contiguous();
  }
  if (!first.defined()) return product_of(inputs, activation, first);
  inputs.push_back(first);
  return remakeable(inputs, [activation](at::TensorList all) {
    return product_of(all.slice(0, all.size() - 1).vec(), activation, all.back());
  });
}

}  // namespace

at::Tensor gated(GateActivation activation, const at::Tensor& gate, const at::Tensor& value) {
  return gated_inputs({gate, value}, activation);
}

at::Tensor gated(GateActivation activation, const at::Tensor& halves) {
  return gated_inputs({halves}, activation);
}

at::Tensor gated_silu_after(const at::Tensor& first, const at::Tensor& gate, const at::Tensor& value) {
  return gated_inputs({gate, value}, GateActivation::silu, first);
}

}  // namespace halftune
