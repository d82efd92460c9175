#include "nn/ops/gating.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "device/parallel.h"
#include "nn/cpu/gating.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/stretch.h"
#include "nn/cuda/gating.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "nn/precision.h"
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
    const auto halves = both.chunk(2, -1);
    outputs.insert(outputs.end(), {gated_silu(both), gated_gelu(both), gated_silu(halves[1], halves[0])});
  }
  return trial.with_gradients(outputs, inputs);
});

// Matrices whose rows are contiguous, and equally far apart.
struct GateAndValue {
  at::Tensor gate, value;
};

GateAndValue operands_of(const variable_list& inputs, GateActivation activation) {
  if (inputs.size() == 2) return {inputs[0], inputs[1]};
  const auto halves = inputs[0].chunk(2, 1);
  const bool gate_is_last = activation == GateActivation::gelu;
  return {halves[gate_is_last ? 1 : 0], halves[gate_is_last ? 0 : 1]};
}

// Writes the product. Given places for the operands' gradients, it reads the product's instead.
void gate_on_gpu(GateActivation activation, const GateAndValue& operands, const at::Tensor& product,
                 const GateAndValue& gradients) {
  using cuda::array_of;
  const std::int64_t packs = product.size(0) * divided_up(product.size(1), cuda::pack_size);
  cuda::launch(
      {"gating", "gating"}, product.device(), cuda::Grid::over(packs),
      cuda::GatingArguments{array_of(operands.gate), array_of(operands.value), array_of(product),
                            array_of(gradients.gate), array_of(gradients.value), operands.gate.stride(0),
                            product.stride(0), static_cast<int>(product.size(1)), packs,
                            activation == GateActivation::gelu});
}

void gate_on_cpu(GateActivation activation, const GateAndValue& operands, const at::Tensor& product,
                 const GateAndValue& gradients) {
  const std::int64_t width = product.size(1);
  const Precision type = precision_of(product.scalar_type());
  const std::int64_t size = divided_up(1 << 15, width);
  in_parallel(divided_up(product.size(0), size), [&](std::int64_t index) {
    const Stretch piece = Stretch{0, product.size(0)}.piece(index, size);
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

void gate_plainly(GateActivation activation, const GateAndValue& operands, const at::Tensor& product,
                  const GateAndValue& gradients) {
  const bool gelu = activation == GateActivation::gelu;
  const auto& [gate, value] = operands;
  at::Tensor activated = gradients.gate.defined() ? gradients.value : product;
  gelu ? at::gelu_out(activated, gate) : at::silu_out(activated, gate);
  activated.mul_(gradients.gate.defined() ? product : value);
  if (!gradients.gate.defined()) return;
  at::Tensor for_gate = gradients.gate;
  at::mul_out(for_gate, product, value);
  gelu ? at::gelu_backward_out(for_gate, for_gate, gate) : at::silu_backward_out(for_gate, for_gate, gate);
}

auto* gating_on(at::Device device) {
  if (fast_gating.runs_on(device)) return gate_on_gpu;
  return device.is_cpu() && kernels_run() ? gate_on_cpu : gate_plainly;
}

struct Gated : torch::autograd::Function<Gated> {
  static at::Tensor forward(AutogradContext* context, at::TensorList inputs, GateActivation activation) {
    context->save_for_backward(inputs.vec());
    context->saved_data["activation"] = static_cast<std::int64_t>(activation);
    const GateAndValue operands = operands_of(inputs.vec(), activation);
    at::Tensor product = operands.gate.new_empty(operands.gate.sizes());
    gating_on(product.device())(activation, operands, product, {});
    return product;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list inputs = context->get_saved_variables();
    const auto activation = static_cast<GateActivation>(context->saved_data["activation"].toInt());
    variable_list results;
    for (const at::Tensor& input : inputs) results.push_back(at::empty_like(input));
    const at::Tensor gradient = gradients[0].stride(1) == 1 ? gradients[0] : gradients[0].contiguous();
    gating_on(gradient.device())(activation, operands_of(inputs, activation), gradient,
                                 operands_of(results, activation));
    results.emplace_back();
    return results;
  }
};

// Of one tensor's halves, or of two tensors.
at::Tensor gated(variable_list inputs, GateActivation activation) {
  std::vector<std::int64_t> shape = inputs[0].sizes().vec();
  if (inputs.size() == 1) shape.back() /= 2;
  for (at::Tensor& input : inputs) input = input.flatten(0, -2).contiguous();
  if (!inputs[0].is_meta()) return Gated::apply(at::TensorList(inputs), activation).view(shape);
  return traced(inputs[0].new_empty(shape), inputs, {.saved = inputs});
}

}  // namespace

at::Tensor gated_silu(const at::Tensor& gate, const at::Tensor& value) {
  // An override can give the two projections different types.
  const at::ScalarType dtype = at::result_type(gate, value);
  return gated({gate.to(dtype), value.to(dtype)}, GateActivation::silu);
}

at::Tensor gated_silu(const at::Tensor& gates_and_values) {
  return gated({gates_and_values}, GateActivation::silu);
}

at::Tensor gated_gelu(const at::Tensor& values_and_gates) {
  return gated({values_and_gates}, GateActivation::gelu);
}

}  // namespace halftune
