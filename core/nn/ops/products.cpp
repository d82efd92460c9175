#include "nn/ops/products.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "device/cuda_tuning.h"
#include "nn/cpu/processor.h"
#include "nn/ops/coded_products.h"
#include "nn/ops/cpu_kernels.h"
#include "nn/ops/joined_updates.h"
#include "nn/ops/rowwise.h"
#include "nn/ops/thin_products.h"
#include "nn/ops/token_product.h"
#include "nn/precision.h"
#include "nn/trace.h"

namespace halftune {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

at::Tensor as_operand(const at::Tensor& tensor, const at::Tensor& activation) {
  return tensor.defined() ? tensor.to(product_dtype(activation.scalar_type(), activation.device())) : tensor;
}

bool is_widened(const at::Tensor& activation, const at::Tensor& weight) {
  return linear_dtype(activation, weight) != activation.scalar_type();
}

// What to save for the backward pass in the weight's place: nothing, if it can be made again.
at::Tensor unless_stored(AutogradContext* context, const at::Tensor& weight, const Store& store) {
  if (!store) return weight;
  context->saved_data["store"] = c10::IValue::make_capsule(store);
  return {};
}

Store saved_store(AutogradContext* context) {
  return c10::static_intrusive_pointer_cast<WeightStore>(context->saved_data["store"].toCapsule());
}

at::Tensor weight_again(AutogradContext* context, const at::Tensor& saved) {
  return saved.defined() ? saved : saved_store(context)->values();
}

bool update_trains(const LowRankUpdate& update) {
  return update.down.requires_grad() || update.up.requires_grad();
}

// Rows are tokens. The adapters' updates join the sum before it is rounded. `matrices` shows autograd the
// down and up of each part of an update. A weight whose codes are multiplied is given as a meta tensor.
struct LinearProduct : torch::autograd::Function<LinearProduct> {
  static constexpr std::size_t first_matrix = 5;  // among the arguments

  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias, const Store& store,
                            const std::vector<JoinedUpdate>& updates, at::TensorList /*matrices*/) {
    variable_list saved = {
        unless_stored(context, weight, store),
        weight.requires_grad() || std::ranges::any_of(updates, &JoinedUpdate::trains) ? input : at::Tensor()};
    const at::Tensor rows = is_widened(input, weight) ? input.to(at::kFloat) : input;
    context->saved_data["computed"] = rows.scalar_type();
    std::vector<Factors> terms;
    std::vector<JoinedUpdate> layouts;  // without the tensors, which autograd keeps and releases
    for (const JoinedUpdate& update : updates) {
      const at::Tensor reduced = summed_products({{rows, update.down.t()}}, {}, rows.scalar_type());
      if (update.mask.defined()) reduced.mul_(update.mask);
      terms.push_back({reduced, update.up.t(), update.scale, update.first});
      saved.insert(saved.end(),
                   {update.down, update.up, update.trains ? reduced : at::Tensor(), update.mask});
      layouts.push_back({{.scale = update.scale, .first = update.first}, update.parts, update.trains});
    }
    context->save_for_backward(saved);
    remember(context, std::move(layouts));
    context->saved_data["bias_trains"] = bias && bias->requires_grad();
    context->saved_data["coded"] = weight.is_meta();
    if (weight.is_meta())
      return with_products(coded_product(rows, store, bias.value_or(at::Tensor())), terms,
                           input.scalar_type());
    terms.insert(terms.begin(), {rows, weight.t()});
    return summed_products(terms, bias.value_or(at::Tensor()), input.scalar_type());
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const auto& [weight, input] = std::tie(saved[0], saved[1]);
    const at::Tensor gradient = gradients[0].to(context->saved_data["computed"].toScalarType());
    variable_list result(first_matrix);
    if (weight.defined() && weight.requires_grad())
      result[1] = summed_products({{gradient.t(), input}}, {}, at::kFloat);
    if (context->saved_data["bias_trains"].toBool()) result[2] = gradient.sum(0, false, at::kFloat);
    std::vector<Factors> terms;
    for (const JoinedUpdate& update : remembered<std::vector<JoinedUpdate>>(context)) {
      const std::span own = std::span(saved).subspan(2 + 4 * terms.size());
      const auto& [down, up, reduced, mask] = std::tie(own[0], own[1], own[2], own[3]);
      // The scale comes later, where the sums are fp32.
      const at::Tensor for_reduced =
          summed_products({{gradient.narrow(1, update.first, up.size(0)), up}}, {}, gradient.scalar_type());
      if (mask.defined()) for_reduced.mul_(mask);
      terms.push_back({for_reduced, down, update.scale});
      result.resize(std::max(result.size(), first_matrix + 2 * (update.parts.back().index + 1)));
      if (!update.trains) continue;
      std::vector<ThinFactors> factors = {{input, for_reduced, update.scale, /*transposed=*/true}};
      for (const JoinedUpdate::Part& part : update.parts) {
        factors.push_back({gradients[0].narrow(1, update.first + part.first_row, part.rows),
                           reduced.narrow(1, part.first_rank, part.rank), update.scale});
      }
      const variable_list products = thin_products(factors);
      for (auto for_up = products.begin(); const JoinedUpdate::Part& part : update.parts) {
        result[first_matrix + 2 * part.index] = products.front().narrow(0, part.first_rank, part.rank);
        result[first_matrix + 2 * part.index + 1] = *++for_up;
      }
    }
    if (!context->needs_input_grad(0)) return result;
    if (context->saved_data["coded"].toBool()) {
      result[0] = with_products(coded_input_gradient(gradient, saved_store(context)), terms,
                                gradients[0].scalar_type());
      return result;
    }
    terms.insert(terms.begin(), {gradient, weight_again(context, weight).flatten(1)});
    result[0] = summed_products(terms, {}, gradients[0].scalar_type());
    return result;
  }
};

// What either product takes for its weight, to give so many rows.
Cost product_cost(const at::Tensor& input, const at::Tensor& weight, const Store& store, std::int64_t rows) {
  const at::Device device = target_of(input.device());
  // On a GPU, an fp32 weight is rounded to the input's type.
  const bool rounds = weight.element_size() > input.element_size() && !device.is_cpu();
  const std::int64_t rounded = rounds ? weight.numel() * input.element_size() : 0;
  const std::int64_t unpacking = store ? store->unpacking_bytes(device) : 0;
  // In the forward pass, the unpacked weight itself is already there.
  const std::int64_t unpacked = unpacking > 0 ? weight.numel() * weight.element_size() : 0;
  return {.saved = {weight.requires_grad() ? input : at::Tensor(), store ? at::Tensor() : weight},
          .forward_scratch = rounded + unpacking - unpacked,
          .backward_scratch = rounded + unpacking,
          .work = product_work(rows, weight)};
}

at::Tensor traced_linear(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                         const std::vector<LowRankUpdate>& updates, const Store& store) {
  const at::Tensor output = input.new_empty({input.size(0), weight.size(0)});
  Cost cost = multiplies_codes(input, store) ? coded_product_cost(input, store)
                                             : product_cost(input, weight, store, input.size(0));
  if (is_widened(input, weight)) {
    cost.forward_scratch += wide_bytes(input) + (weight.requires_grad() ? wide_bytes(output) : 0);
    cost.backward_scratch += wide_bytes(output) + (weight.requires_grad() ? wide_bytes(input) : 0);
  }
  std::vector<at::Tensor> operands = {input, weight, bias};
  for (const LowRankUpdate& update : updates) {
    operands.insert(operands.end(), {update.down, update.up});
    cost.work += product_work(input.size(0), update.down) + product_work(input.size(0), update.up);
    if (!update_trains(update)) continue;
    cost.saved.insert(cost.saved.end(), {input, update.down, update.up, update.mask});
    cost.saved_privately +=
        input.size(0) * update.down.size(0) * (is_widened(input, weight) ? 4 : input.element_size());
  }
  return traced(output, operands, cost);
}

bool use_winograd(const at::Tensor& map, const at::Tensor& weight, Window window) {
  return window.stride == 1 && window.padding == 1 && winograd_pays(map, weight);
}

at::Tensor as_convolved(const at::Tensor& tensor, const at::Tensor& activation) {
  const bool widens = tensor.defined() && widens_convolutions(activation.device());
  return widens ? tensor.to(at::kFloat) : as_operand(tensor, activation);
}

struct ConvolutionProduct : torch::autograd::Function<ConvolutionProduct> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input, const at::Tensor& weight,
                            const std::optional<at::Tensor>& any_bias, Window window, const Store& store) {
    // The input is needed only for the gradient of a weight that trains.
    context->save_for_backward(
        {weight.requires_grad() ? input : at::Tensor(), unless_stored(context, weight, store)});
    context->saved_data["input_shape"] = input.sizes();
    context->saved_data["stride"] = window.stride;
    context->saved_data["padding"] = window.padding;
    context->saved_data["bias_trains"] = any_bias && any_bias->requires_grad();
    const at::Tensor bias = any_bias.value_or(at::Tensor());
    if (use_winograd(input, weight, window)) return winograd_convolution(input, weight, bias);
    return at::conv2d(as_convolved(input, input), as_convolved(weight, input), as_convolved(bias, input),
                      {window.stride, window.stride}, {window.padding, window.padding})
        .to(input.scalar_type());
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor weight = weight_again(context, saved[1]);
    const at::Tensor& narrow = gradients[0];
    const Window window{context->saved_data["stride"].toInt(), context->saved_data["padding"].toInt()};
    variable_list result(5);
    bool input_wants = context->needs_input_grad(0);
    const bool weight_wants = saved[0].defined();
    if (input_wants && use_winograd(narrow, weight, window)) {
      result[0] = winograd_input_gradient(narrow, weight);
      input_wants = false;
    }
    if (!input_wants && !weight_wants) return result;
    const at::Tensor gradient = as_convolved(narrow, narrow);
    // For the input's gradient, only the input's shape is read.
    const at::Tensor input = weight_wants
                                 ? as_convolved(saved[0], narrow)
                                 : gradient.new_empty(context->saved_data["input_shape"].toIntVector());
    const auto [for_input, for_weight, for_bias] =
        at::convolution_backward(gradient, input, as_convolved(weight, narrow), std::nullopt,
                                 {window.stride, window.stride}, {window.padding, window.padding},
                                 /*dilation=*/{1, 1}, /*transposed=*/false, /*output_padding=*/{0, 0},
                                 /*groups=*/1, {input_wants, weight_wants, false});
    if (input_wants) result[0] = for_input.to(narrow.scalar_type());
    if (weight_wants) result[1] = for_weight.to(weight.scalar_type());
    if (context->saved_data["bias_trains"].toBool()) result[2] = gradient.sum({0, 2, 3}, false, at::kFloat);
    return result;
  }
};

at::Tensor traced_convolution(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias,
                              Window window, const Store& store) {
  const auto side = [&](std::int64_t axis) {
    return (input.size(axis) + 2 * window.padding - weight.size(axis)) / window.stride + 1;
  };
  const bool reordered = weight.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
  const at::Tensor output = at::empty({input.size(0), weight.size(0), side(2), side(3)}, input.options(),
                                      (reordered ? weight : input).suggest_memory_format());
  Cost cost = product_cost(input, weight, store, output.numel() / output.size(1));
  // A CPU's library copies each operand into a layout of its own, as does cuDNN into its workspace.
  const at::Device device = target_of(input.device());
  const bool widens = input.element_size() < 4 && (device.is_cpu() || widens_convolutions(device));
  const std::int64_t values =
      device.is_cpu() || device.is_cuda() ? input.numel() + output.numel() + weight.numel() : 0;
  const std::int64_t copies = values * (widens ? 2 * std::int64_t{4} : input.element_size());
  const std::int64_t scratch = use_winograd(input, weight, window) ? winograd_bytes(input, output) : copies;
  cost.forward_scratch += scratch;
  cost.backward_scratch += weight.requires_grad() ? copies : scratch;
  return traced(output, {input, weight, bias}, cost);
}

}  // namespace

at::ScalarType linear_dtype(const at::Tensor& activation, const at::Tensor& weight) {
  constexpr std::int64_t narrowest = 128;  // below which the layer's products are no longer most of its time
  const bool in_pairs = std::min(weight.size(0), weight.size(1)) >= narrowest &&
                        activation.scalar_type() == at::kBFloat16 && weight.scalar_type() == at::kBFloat16;
  return in_pairs && paired_products_run() ? at::kBFloat16
                                           : product_dtype(activation.scalar_type(), activation.device());
}

at::Tensor linear_product(const at::Tensor& input, const ProductWeight& weight, const at::Tensor& bias,
                          const std::vector<LowRankUpdate>& updates, HalfCopies* copies) {
  if (at::Tensor output = token_product(input, weight, bias, updates, input.scalar_type()); output.defined())
    return output;
  const std::vector<JoinedUpdate> joined = joined_updates(updates, input, copies);
  std::vector<std::int64_t> shape = input.sizes().vec();
  const at::Tensor rows = input.flatten(0, -2);
  const at::Tensor values =
      (multiplies_codes(rows, weight.store) ? coded_shape(weight.store) : weight.values()).flatten(1);
  shape.back() = values.size(0);
  if (input.is_meta()) return traced_linear(rows, values, bias, updates, weight.store).view(shape);
  variable_list matrices;
  for (const LowRankUpdate& update : updates)
    matrices.insert(matrices.end(), {update.down.flatten(1), update.up.flatten(1)});
  return LinearProduct::apply(rows, values, if_defined(bias), weight.store, joined, at::TensorList(matrices))
      .view(shape);
}

at::Tensor convolution_product(const at::Tensor& input, const ProductWeight& weight, const at::Tensor& bias,
                               Window window) {
  if (input.is_meta()) return traced_convolution(input, weight.values(), bias, window, weight.store);
  return ConvolutionProduct::apply(input, weight.values(), if_defined(bias), window, weight.store);
}

}  // namespace halftune
