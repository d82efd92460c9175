#include "nn/ops/cross_entropy.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <limits>

#include "device/transfer.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/rivals.h"
#include "nn/cuda/cross_entropy.h"
#include "nn/fast_path.h"
#include "nn/launch.h"
#include "nn/ops/products.h"
#include "nn/ops/rowwise.h"
#include "nn/ops/token_product.h"
#include "nn/precision.h"
#include "nn/trace.h"

namespace halftune {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

const FastPart fast_cross_entropy("cross-entropy", [](TrialInputs& trial) {
  const at::Tensor states = trial.normal({5, 24}, trial.half).requires_grad_();
  const at::Tensor targets = uploaded(at::tensor({0, 127, -1, 128, 268}, at::kLong), trial.device);
  const at::Tensor weight = trial.normal({269, 24}, trial.half, 0.5);
  return trial.with_gradients(
      {cross_entropies(states, weight, targets), cross_entropies(states, weight, targets, {}, 3)}, {states});
});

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

// The derivative of the soft cap, where it gave these logits. Undefined if there is no cap.
at::Tensor cap_slopes(const at::Tensor& capped, double cap) {
  return cap > 0 ? capped.square().mul_(-1 / (cap * cap)).add_(1) : at::Tensor();
}

at::Tensor times_any(const at::Tensor& values, const at::Tensor& slopes) {
  return slopes.defined() ? values.mul_(slopes) : values;
}

// The sums of a softmax over every token but the target, gathered panel by panel. Leaving the target out
// spares the gradient a difference of nearly equal terms once the model is sure of it.
struct Rivals {
  at::Tensor peak;      // of their logits
  at::Tensor mass;      // relative to the peak
  at::Tensor weighted;  // their rows of the weight, each times its mass; undefined if no gradient is needed
  at::Tensor target_logit;
  double cap = 0;

  // The panel begins at `first` in the vocabulary.
  void add(const at::Tensor& states, const at::Tensor& panel, const at::Tensor& targets, std::int64_t first) {
    const bool fast = fast_cross_entropy.runs_on(states.device());
    const at::ScalarType dtype = states.scalar_type();
    const at::Tensor masses = summed_products({{states, panel.t()}}, {}, fast ? dtype : at::kFloat);
    const at::Tensor fade = fast                               ? add_on_gpu(masses, targets, first)
                            : masses.is_cpu() && kernels_run() ? add_on_cpu(masses, targets, first)
                                                               : add_plainly(masses, targets, first);
    if (!weighted.defined()) return;
    const at::Tensor rows =
        summed_products({{masses.to(dtype), panel}}, {}, masses.is_cpu() ? at::kFloat : dtype);
    at::addcmul_out(weighted, rows, weighted, fade);
  }

  // These turn the logits into their masses times the cap's slopes, and give the factor by which the earlier
  // ones fade.
  at::Tensor add_on_gpu(const at::Tensor& logits, const at::Tensor& targets, std::int64_t first) const {
    using cuda::pointer_to;
    at::Tensor fade = at::empty_like(peak);
    cuda::launch({"cross_entropy", "add_rivals"}, logits.device(), {logits.size(0)},
                 cuda::RivalsArguments{cuda::array_of(logits), static_cast<int>(logits.size(1)), first,
                                       pointer_to<cuda::Index>(targets), pointer_to<float>(peak),
                                       pointer_to<float>(mass), pointer_to<float>(target_logit),
                                       pointer_to<float>(fade), static_cast<float>(cap)});
    return fade;
  }

  at::Tensor add_on_cpu(const at::Tensor& logits, const at::Tensor& targets, std::int64_t first) const {
    at::Tensor fade = at::empty_like(peak);
    const RivalRows arrays{logits.data_ptr<float>(),
                           logits.size(1),
                           first,
                           targets.const_data_ptr<std::int64_t>(),
                           peak.data_ptr<float>(),
                           mass.data_ptr<float>(),
                           target_logit.data_ptr<float>(),
                           fade.data_ptr<float>(),
                           static_cast<float>(cap)};
    for_stretches_of_rows(logits, [&](Stretch tokens) { add_rivals(arrays, tokens); });
    return fade;
  }

  at::Tensor add_plainly(const at::Tensor& logits, const at::Tensor& targets, std::int64_t first) {
    const at::Tensor slopes = cap_slopes(soft_capped(logits, cap), weighted.defined() ? cap : 0);
    const at::Tensor target_rows = targets.unsqueeze(1) - first;
    const at::Tensor row = target_rows.clamp(0, logits.size(1) - 1);
    const at::Tensor inside = row == target_rows;
    const at::Tensor own = logits.gather(1, row);
    target_logit = at::where(inside, own, target_logit);
    logits.scatter_(1, row, own.masked_fill(inside, -infinity));

    const at::Tensor higher = at::maximum(peak, logits.amax(1, /*keepdim=*/true));
    at::Tensor fade = (std::exchange(peak, higher) - higher).exp_();
    mass.mul_(fade).add_(logits.sub_(higher).exp_().sum(1, /*keepdim=*/true));
    times_any(logits, slopes);
    return fade;
  }
};

// An update is more columns: its up matrix beside the weight's, and what its down matrix gives beside the
// states'.
at::Tensor states_with(const at::Tensor& states, const LowRankUpdate& update) {
  if (!update.down.defined()) return states;
  const at::Tensor operand = states.to(product_dtype(states.scalar_type(), states.device()));
  return at::cat({operand, linear_product(operand, update.down * update.scale)}, 1);
}

at::Tensor panel_of(const at::Tensor& weight, const at::Tensor& up, std::int64_t first, std::int64_t rows,
                    at::ScalarType dtype) {
  at::Tensor panel = weight.slice(0, first, first + rows);
  if (!up.defined()) return panel;
  return at::cat({panel.to(dtype), up.detach().slice(0, first, first + rows).to(dtype)}, 1);
}

struct CrossEntropies : torch::autograd::Function<CrossEntropies> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& states,
                            const at::Tensor& weight, const at::Tensor& targets,
                            const std::optional<at::Tensor>& any_up, double cap) {
    const at::Tensor up = any_up.value_or(at::Tensor());
    const at::ScalarType dtype = linear_dtype(states, weight);
    const at::Tensor operand = states.to(dtype);
    const at::TensorOptions wide = states.options().dtype(at::kFloat);
    const at::Tensor zeros = at::zeros({states.size(0), 1}, wide);
    Rivals rivals{.peak = at::full_like(zeros, std::numeric_limits<float>::lowest()),
                  .mass = zeros.clone(),
                  .weighted = states.requires_grad() || weight.requires_grad()
                                  ? at::zeros(states.sizes(), wide)
                                  : at::Tensor(),
                  .target_logit = zeros,
                  .cap = cap};
    const std::int64_t rows = panel_rows(states, weight);
    for (std::int64_t first = 0; first < weight.size(0); first += rows) {
      rivals.add(operand, panel_of(weight, up, first, rows, dtype), targets, first);
    }
    const at::Tensor ignored = targets.lt(0).unsqueeze(1);
    const at::Tensor log_odds_against =
        (rivals.mass.log() + (rivals.peak - rivals.target_logit)).masked_fill_(ignored, -infinity);
    at::Tensor losses = at::softplus(log_odds_against.squeeze(1));
    if (!rivals.weighted.defined()) return losses;
    const at::Tensor ids = targets.clamp_min(0);
    at::Tensor of_targets = panel_of(weight.index_select(0, ids), up.defined() ? up.index_select(0, ids) : up,
                                     0, targets.size(0), dtype);
    if (cap > 0) of_targets = of_targets * cap_slopes(rivals.target_logit, cap);
    const at::Tensor doubt = log_odds_against.sigmoid();
    torch::autograd::variable_list kept = {rivals.weighted.div_(rivals.mass).sub_(of_targets).mul_(doubt)};
    if (up.defined() || weight.requires_grad()) {
      const at::Tensor log_sum = (rivals.target_logit + losses.unsqueeze(1)).masked_fill_(ignored, infinity);
      kept.insert(kept.end(), {states, weight, up, targets, doubt, log_sum});
    }
    context->save_for_backward(kept);
    context->saved_data["dtype"] = states.scalar_type();
    context->saved_data["cap"] = cap;
    return losses;
  }

  // Of the update's up matrix, or with none, of the weight. It needs every token's probability, so the
  // panels' logits are made again.
  static at::Tensor gradient_of_rows(const torch::autograd::variable_list& kept, const at::Tensor& gradient,
                                     double cap) {
    const auto& [weight, up, targets, doubt, log_sum] = std::tie(kept[2], kept[3], kept[4], kept[5], kept[6]);
    const at::Tensor states = kept[1].to(linear_dtype(kept[1], weight));
    // An update is narrow, so its product can be in fp32.
    const at::Tensor read = up.defined() ? states.slice(1, weight.size(1)).to(at::kFloat) : states;
    at::Tensor result = at::empty_like(up.defined() ? up : weight);
    const std::int64_t rows = panel_rows(states, weight);
    for (std::int64_t first = 0; first < weight.size(0); first += rows) {
      const at::Tensor panel = panel_of(weight, up, first, rows, states.scalar_type());
      const at::Tensor errors = soft_capped(summed_products({{states, panel.t()}}, {}, at::kFloat), cap);
      const at::Tensor slopes = cap_slopes(errors, cap);
      errors.sub_(log_sum).exp_();
      const at::Tensor target_rows = targets.unsqueeze(1) - first;
      const at::Tensor row = target_rows.clamp(0, panel.size(0) - 1);
      errors.scatter_(1, row, at::where(row == target_rows, -doubt, errors.gather(1, row)));
      const at::Tensor for_logits = times_any(errors, slopes).mul_(gradient).to(read.scalar_type());
      result.slice(0, first, first + rows).copy_(fp32_product(for_logits.t(), read));
    }
    return result;
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list gradients) {
    const torch::autograd::variable_list kept = context->get_saved_variables();
    const at::Tensor gradient = gradients[0].unsqueeze(1);
    const double cap = context->saved_data["cap"].toDouble();
    torch::autograd::variable_list results(5);
    results[0] = (kept[0] * gradient).to(context->saved_data["dtype"].toScalarType());
    if (kept.size() > 1) results[kept[3].defined() ? 3 : 1] = gradient_of_rows(kept, gradient, cap);
    return results;
  }
};

at::Tensor traced_cross_entropies(const at::Tensor& states, const at::Tensor& weight, const at::Tensor& up,
                                  double cap) {
  const std::int64_t rows = panel_rows(states, weight);
  const std::int64_t logits = states.size(0) * rows;
  // On the plain path they are fp32, and are rounded for the second product unless that is fp32 too.
  const std::int64_t rounded = linear_dtype(states, weight) == at::kFloat ? 0 : 2;
  const std::int64_t wide = cap > 0 ? 8 : 4;  // with the slopes
  const std::int64_t bytes =
      fast_cross_entropy.runs_on(states.device()) ? states.element_size() : wide + rounded;
  const bool trains = up.defined() || weight.requires_grad();
  const std::int64_t panel = trains ? rows * states.size(1) * (up.defined() ? states.element_size() : 8) : 0;
  return traced(states.new_empty({states.size(0)}, at::kFloat), {states, weight, up},
                {.saved = {trains ? states : at::Tensor()},
                 .saved_privately = wide_bytes(states),
                 .forward_scratch = widened_bytes(states) + wide_bytes(states) + logits * bytes + panel,
                 .backward_scratch = std::max(wide_bytes(states), trains ? wide * logits + panel : 0)});
}

}  // namespace

at::Tensor vocabulary_logits(const at::Tensor& states, const ProductWeight& head,
                             const LowRankUpdate& update) {
  const at::NoGradGuard no_grad;
  const std::vector<LowRankUpdate> updates(update.down.defined() ? 1 : 0, update);
  if (at::Tensor logits = token_product(states, head, {}, updates, at::kFloat); logits.defined())
    return logits;
  const at::Tensor weight = head.values();
  const at::ScalarType dtype = product_dtype(weight.scalar_type(), weight.device());
  const at::Tensor operand = states.to(dtype);
  // Only a CPU widens the weight.
  const bool whole = !target_of(weight.device()).is_cpu();
  std::vector<at::Tensor> panels = weight.split(whole ? weight.size(0) : panel_rows(states, weight));
  for (at::Tensor& panel : panels) panel = summed_products({{operand, panel.t()}}, {}, at::kFloat);
  at::Tensor logits = whole ? panels.front() : at::cat(panels, 1);
  if (!update.down.defined()) return logits;
  return at::addmm(logits, at::mm(states.to(at::kFloat), update.down.t()), update.up.t(), 1, update.scale);
}

at::Tensor soft_capped(const at::Tensor& logits, double cap) {
  return cap > 0 ? logits.div_(cap).tanh_().mul_(cap) : logits;
}

at::Tensor cross_entropies(const at::Tensor& states, const at::Tensor& weight, const at::Tensor& targets,
                           const LowRankUpdate& update, double cap) {
  if (states.is_meta()) return traced_cross_entropies(states_with(states, update), weight, update.up, cap);
  return CrossEntropies::apply(states_with(states, update), weight, targets.to(at::kLong).contiguous(),
                               update.up.defined() ? std::optional(update.up) : std::nullopt, cap);
}

}  // namespace halftune
