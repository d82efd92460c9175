// What the update's kernels must agree with the plain optimizers on, before they are used.
#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "train/device_update.h"
#include "train/sharded_optimizer.h"
#include "train/update_kernels.h"

namespace halftune {
namespace {

// Two updates of which the second is clipped, a skipped one between them, and then one as a team makes it.
template <OptimizerKind Kind>
std::vector<at::Tensor> try_updates(TrialInputs& trial) {
  if (trial.half != at::kHalf) return {};
  const c10::NoGradGuard no_grad;
  NamedTensors values, starts, gradients;
  for (const auto& [name, shape] :
       {std::pair<const char*, Shape>{"batch", {3, 2, 3}}, {"idle", {5}}, {"matrix", {67, 125}}}) {
    starts[name] = trial.normal(shape, at::kFloat, 1e-5);
    values[name] = starts[name].clone().requires_grad_();
    if (shape.size() > 1) gradients[name] = trial.normal(shape, at::kFloat);
  }
  const Trainables trainables(values);
  const double rate = Kind == OptimizerKind::prodigy ? 8 : 1e-4;
  OptimizerOptions options{.kind = Kind, .weight_decay = 500, .beta2 = 0.9};
  options.rate_factor = [](const std::string& name) { return name == "batch" ? 3.0 : 1.0; };
  ShardedOptimizer optimizer(trainables, options, ProcessGroup::alone());
  MovingAverage average(trainables, 0.9);
  constexpr double scale = 4, limit = 25;
  const auto on_device = DeviceUpdate::make(gradients, optimizer, average, limit);
  const auto lend_gradients = [&] {
    for (const auto& [name, gradient] : gradients) values.at(name).mutable_grad() = gradient / scale;
  };
  std::vector<at::Tensor> results;
  std::int64_t update = 1;
  for (const double loss : {1.0, double{INFINITY}, 1.0}) {
    const bool skipped = std::isinf(loss);
    if (on_device) {
      on_device->set({{scale, rate, update, update}});
      results.push_back(on_device->launch(at::full({}, loss, starts.at("idle").options())).cpu());
    } else {
      lend_gradients();
      const auto norm = total_norm(trainables.gradients()).template item<double>();
      results.push_back(
          at::tensor({norm, skipped ? 1.0 : 0.0, optimizer.effective_rate(rate)}).to(at::kFloat));
      if (!skipped) {
        clip_to_norm(trainables.gradients(), norm, limit);
        optimizer.apply(update, rate, try_once);
        average.advance(update);
      }
    }
    if (skipped) continue;
    ++update;
    for (const auto& [name, gradient] : gradients) gradient.add_(trial.normal(gradient.sizes(), at::kFloat));
  }
  lend_gradients();
  optimizer.apply(update, rate, try_once);
  // Each figure by itself, since they differ so in size.
  results = at::cat(results).unbind();
  for (const NamedTensors& tensors : {values, average.values(), optimizer.unshared()->state()}) {
    for (const auto& [name, tensor] : tensors) results.push_back(tensor);
  }
  return results;
}

const FastPart fast_adamw("AdamW", try_updates<OptimizerKind::adamw>, 1e-4);
// A moment that lies on a border may round to either level.
const FastPart fast_adamw_8bit("8-bit AdamW", try_updates<OptimizerKind::adamw8bit>, 5e-3);
const FastPart fast_adafactor("Adafactor", try_updates<OptimizerKind::adafactor>, 1e-4);
const FastPart fast_prodigy("Prodigy", try_updates<OptimizerKind::prodigy>, 1e-4);

}  // namespace

const FastPart& fast_update(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::adamw8bit:
      return fast_adamw_8bit;
    case OptimizerKind::adafactor:
      return fast_adafactor;
    case OptimizerKind::prodigy:
      return fast_prodigy;
    case OptimizerKind::adamw:
      break;
  }
  return fast_adamw;
}

}  // namespace halftune
