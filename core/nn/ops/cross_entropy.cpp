#include "nn/ops/cross_entropy.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <limits>

#include "nn/ops/products.h"
#include "nn/precision.h"
#include "nn/trace.h"

namespace halftune {
namespace {

// How much of the vocabulary is taken at a time. A CPU wants a panel and its logits to stay in its cache, and
// a GPU wants few launches.
std::int64_t panel_rows(const at::Tensor& states, const at::Tensor& weight) {
  constexpr std::int64_t step = 128;
  constexpr std::int64_t fewest_panels = 4;
  const std::int64_t values = std::int64_t{1} << (target_of(states.device()).is_cpu() ? 21 : 26);
  const std::int64_t rows =
      std::min(values / (states.size(0) + states.size(1)), weight.size(0) / fewest_panels);
  return std::max(step, rows / step * step);
}

// The sums of a softmax over every token but the target, gathered panel by panel. Leaving the target out
// spares the gradient a difference of nearly equal terms once the model is sure of it.
struct Rivals {
  at::Tensor peak;      // of their logits
  at::Tensor mass;      // relative to the peak
  at::Tensor weighted;  // their rows of the weight, each times its mass; undefined if no gradient is needed
  at::Tensor target_logit;

  void add(const at::Tensor& states, const at::Tensor& panel, const at::Tensor& target_rows) {
    const at::Tensor logits = summed_products({{states, panel.t()}}, {}, at::kFloat);
    const at::Tensor row = target_rows.clamp(0, panel.size(0) - 1);
    const at::Tensor inside = row == target_rows;
    const at::Tensor own = logits.gather(1, row);
    target_logit = at::where(inside, own, target_logit);
    logits.scatter_(1, row, own.masked_fill(inside, -std::numeric_limits<float>::infinity()));

    const at::Tensor higher = at::maximum(peak, logits.amax(1, /*keepdim=*/true));
    const at::Tensor fade = (std::exchange(peak, higher) - higher).exp_();
    const at::Tensor masses = logits.sub_(higher).exp_();
    mass.mul_(fade).add_(masses.sum(1, /*keepdim=*/true));
    if (!weighted.defined()) return;
    weighted.mul_(fade).add_(summed_products({{masses.to(states.scalar_type()), panel}}, {}, at::kFloat));
  }
};

struct CrossEntropies : torch::autograd::Function<CrossEntropies> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& states,
                            const at::Tensor& weight, const at::Tensor& targets) {
    const at::ScalarType dtype = product_dtype(states.scalar_type(), states.device());
    const at::Tensor operand = states.to(dtype);
    const at::TensorOptions wide = states.options().dtype(at::kFloat);
    const at::Tensor zeros = at::zeros({states.size(0), 1}, wide);
    Rivals rivals{.peak = at::full_like(zeros, std::numeric_limits<float>::lowest()),
                  .mass = zeros.clone(),
                  .weighted = states.requires_grad() ? at::zeros(states.sizes(), wide) : at::Tensor(),
                  .target_logit = zeros};
    const std::int64_t rows = panel_rows(states, weight);
    for (std::int64_t first = 0; first < weight.size(0); first += rows) {
      rivals.add(operand, weight.slice(0, first, first + rows), targets.unsqueeze(1) - first);
    }
    const at::Tensor log_odds_against = rivals.mass.log() + (rivals.peak - rivals.target_logit);
    if (rivals.weighted.defined()) {
      const at::Tensor away = rivals.weighted.div_(rivals.mass).sub_(weight.index_select(0, targets));
      context->save_for_backward({away.mul_(log_odds_against.sigmoid())});
      context->saved_data["dtype"] = states.scalar_type();
    }
    return at::softplus(log_odds_against.squeeze(1));
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list gradients) {
    const at::Tensor gradient = context->get_saved_variables()[0] * gradients[0].unsqueeze(1);
    return {gradient.to(context->saved_data["dtype"].toScalarType()), {}, {}};
  }
};

at::Tensor traced_cross_entropies(const at::Tensor& states, const at::Tensor& weight) {
  const std::int64_t logits = states.size(0) * panel_rows(states, weight);
  // A panel's logits are fp32, and are rounded for the second product unless that is fp32 too.
  const std::int64_t rounded = product_dtype(states.scalar_type(), states.device()) == at::kFloat ? 0 : 2;
  return traced(states.new_empty({states.size(0)}, at::kFloat), {states},
                {.saved_privately = wide_bytes(states),
                 .forward_scratch = widened_bytes(states) + wide_bytes(states) + logits * (4 + rounded),
                 .backward_scratch = wide_bytes(states)});
}

}  // namespace

at::Tensor vocabulary_logits(const at::Tensor& states, const at::Tensor& weight) {
  const at::ScalarType dtype = product_dtype(weight.scalar_type(), weight.device());
  const at::Tensor operand = states.detach().to(dtype);
  std::vector<at::Tensor> panels = weight.split(panel_rows(states, weight));
  for (at::Tensor& panel : panels) panel = summed_products({{operand, panel.t()}}, {}, at::kFloat);
  return at::cat(panels, 1);
}

at::Tensor cross_entropies(const at::Tensor& states, const at::Tensor& weight, const at::Tensor& targets) {
  if (states.is_meta()) return traced_cross_entropies(states, weight);
  return CrossEntropies::apply(states, weight, targets);
}

}  // namespace halftune
