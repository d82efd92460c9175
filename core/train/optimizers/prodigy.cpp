#include "train/optimizers/prodigy.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "train/optimizers/adamw.h"

namespace halftune {
namespace {

constexpr double first_distance = 1e-6;

}  // namespace

Prodigy::Prodigy(const Trainables& trainables, const OptimizerOptions& options)
    : Optimizer(trainables, options) {
  for (const auto& [name, parameter] : parameters) {
    memory.merge(adamw_moments(name, parameter));
    memory[name + ".start"] = parameter.detach().clone();
    memory[name + ".drift"] = at::zeros_like(parameter);
  }
  for (const char* name : {"distance", "alignment", "updates"}) memory[name] = at::zeros({}, at::kDouble);
  number("distance") = first_distance;
}

double Prodigy::effective_rate(double learning_rate) const { return learning_rate * number("distance"); }

// It counts its own updates, since one at the rate of 0 that begins a warm-up is none to it.
void Prodigy::apply(std::int64_t /*update*/, double learning_rate) {
  if (learning_rate == 0) return;
  std::vector<at::Tensor> values, gradients, means, squares, drifts, alignments;
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.grad().defined()) continue;
    values.push_back(parameter);
    gradients.push_back(parameter.grad());
    means.push_back(memory.at(name + ".mean"));
    squares.push_back(memory.at(name + ".square"));
    drifts.push_back(memory.at(name + ".drift"));
    alignments.push_back(parameter.grad().flatten().dot((memory.at(name + ".start") - parameter).flatten()));
  }
  const double beta1 = settings.beta1;
  const double beta2 = settings.beta2;
  const double fading = std::sqrt(beta2);
  const double distance = number("distance");
  const double count = number("updates") + 1;
  const double rate =
      distance * learning_rate * std::sqrt(1 - std::pow(beta2, count)) / (1 - std::pow(beta1, count));

  at::Tensor sums = at::zeros({2}, at::kDouble);
  // A shard may be empty.
  if (!values.empty()) {
    at::_foreach_mul_(means, beta1);
    at::_foreach_add_(means, gradients, distance * (1 - beta1));
    at::_foreach_mul_(squares, beta2);
    at::_foreach_addcmul_(squares, gradients, gradients, distance * distance * (1 - beta2));
    at::_foreach_mul_(drifts, fading);
    at::_foreach_add_(drifts, gradients, distance * distance / first_distance);
    sums = at::stack({at::stack(alignments), at::stack(at::_foreach_norm(drifts, 1))})
               .cpu()
               .sum(1, false, at::kDouble);
  }
  settings.sum_over_shards(sums);
  const auto drift = sums[1].item<double>();
  if (drift == 0) return;
  number("updates") = count;
  number("alignment") =
      fading * number("alignment") + distance / first_distance * rate * sums[0].item<double>();
  number("distance") = std::max(distance, settings.prodigy_coefficient * number("alignment") / drift);

  for (const TensorRun run : bounded_runs(values)) {
    const std::vector<at::Tensor> roots = at::_foreach_sqrt(run.of(squares));
    at::_foreach_add_(roots, number("distance") * 1e-8);
    at::_foreach_mul_(run.of(values), 1 - rate * settings.weight_decay);
    at::_foreach_addcdiv_(run.of(values), run.of(means), roots, -rate);
  }
}

}  // namespace halftune
