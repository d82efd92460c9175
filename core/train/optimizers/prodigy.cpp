#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "nn/cuda/update.h"
#include "train/optimizers/optimizers.h"

namespace halftune {

using cuda::first_distance;

namespace {

std::vector<at::Tensor> absolute_sums(at::TensorList tensors) {
  // LibTorch's 1-norm is slow on a CPU.
  if (!tensors.front().is_cpu()) return at::_foreach_norm(tensors, 1);
  std::vector<at::Tensor> sums;
  for (const at::Tensor& tensor : tensors) sums.push_back(tensor.abs().sum());
  return sums;
}

}  // namespace

Prodigy::Prodigy(const Trainables& trainables, const OptimizerOptions& options)
    : Optimizer(trainables, options),
      numbers_(uploaded(at::tensor({first_distance, 0.0, 0.0}, at::kDouble), device())),
      on_host_({3}, at::kDouble, device()) {
  for (const auto& [name, parameter] : parameters) {
    memory.merge(adamw_moments(name, parameter));
    memory[name + ".start"] = parameter.detach().clone();
    memory[name + ".drift"] = at::zeros_like(parameter);
  }
  for (std::int64_t index = 0; const char* name : {"distance", "alignment", "updates"}) {
    memory[name] = numbers_[index++];
  }
  if (!device().is_meta()) request_numbers();
}

void Prodigy::request_numbers() const {
  on_host_.request(numbers_);
  requested_ = true;
}

std::array<double, 3> Prodigy::numbers() const {
  if (!requested_) request_numbers();
  const double* const values = on_host_.values().const_data_ptr<double>();
  return {values[0], values[1], values[2]};
}

double Prodigy::effective_rate(double learning_rate) const { return learning_rate * numbers().front(); }

// The roots of one run, and two sums for each tensor.
std::int64_t Prodigy::plain_scratch_bytes() const {
  std::int64_t run = std::min(most_run_bytes, total_bytes(parameters));
  for (const auto& [name, parameter] : parameters)
    run = std::max(run, parameter.numel() * parameter.element_size());
  return run + scalars_bytes(3 * std::ssize(parameters));
}

// It counts its own updates, since one at the rate of 0 that begins a warm-up is none to it.
void Prodigy::apply_plainly(std::int64_t /*update*/, double learning_rate, const Persistence& persist) {
  std::vector<at::Tensor> values, gradients, means, squares, drifts, starts;
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.grad().defined()) continue;
    values.push_back(parameter);
    gradients.push_back(parameter.grad());
    means.push_back(memory.at(name + ".mean"));
    squares.push_back(memory.at(name + ".square"));
    drifts.push_back(memory.at(name + ".drift"));
    starts.push_back(memory.at(name + ".start"));
  }
  const double beta1 = settings.beta1;
  const double beta2 = settings.beta2;
  const double fading = std::sqrt(beta2);
  const auto [distance, alignment, updates] = numbers();
  const double count = updates + 1;
  const double rate =
      distance * learning_rate * std::sqrt(1 - std::pow(beta2, count)) / (1 - std::pow(beta1, count));

  // A plain number would be made into a tensor for each of the list, and might run out of memory half-way.
  const auto scale = [&](at::TensorList tensors, double factor) {
    persist([&] { at::_foreach_mul_(tensors, at::full({}, factor, tensors.front().options())); });
  };
  // A CPU takes so few at a time that they stay in its cache from one pass to the next.
  const std::vector<TensorRun> runs =
      bounded_runs(values, device().is_cpu() ? most_run_bytes / 32 : most_run_bytes);
  std::vector<at::Tensor> alignments, drift_norms;
  for (const TensorRun run : runs) {
    for (std::size_t index = run.first; index < run.first + run.count; ++index) {
      persist([&] {
        alignments.push_back(gradients[index].flatten().dot((starts[index] - values[index]).flatten()));
      });
    }
    const at::TensorList own = run.of(gradients);
    scale(run.of(means), beta1);
    at::_foreach_add_(run.of(means), own, distance * (1 - beta1));
    scale(run.of(squares), beta2);
    at::_foreach_addcmul_(run.of(squares), own, own, distance * distance * (1 - beta2));
    scale(run.of(drifts), fading);
    at::_foreach_add_(run.of(drifts), own, distance * distance / first_distance);
    persist([&] { std::ranges::move(absolute_sums(run.of(drifts)), std::back_inserter(drift_norms)); });
  }
  at::Tensor sums;
  persist([&] {
    // A shard may be empty. Not with ?:, where GCC 12 destroys a braced list of tensors out of its scope if
    // the call throws.
    if (values.empty()) {
      sums = at::zeros({2}, at::dtype(at::kDouble).device(device()));
    } else {
      sums = at::stack({at::stack(alignments), at::stack(drift_norms)}).sum(1, false, at::kDouble);
    }
  });
  settings.sum_over_shards(sums);

  at::Tensor epsilon;
  at::Tensor kept;
  persist([&] {
    // Until some gradient has been other than zero, nothing changes.
    const at::Tensor moved = sums[1] != 0;
    const at::Tensor next_alignment = sums[0] * (distance / first_distance * rate) + fading * alignment;
    const at::Tensor next_distance =
        (settings.prodigy_coefficient * next_alignment / sums[1]).clamp_min(distance).where(moved, distance);
    numbers_.copy_(at::stack(
        {next_distance, next_alignment.where(moved, alignment), moved.to(at::kDouble) + (count - 1)}));
    epsilon = (next_distance * 1e-8).to(at::kFloat);
    kept = at::full_like(epsilon, 1 - rate * settings.weight_decay).where(moved, 1);
  });
  for (const TensorRun run : runs) {
    std::vector<at::Tensor> roots;
    persist([&] {
      roots = at::_foreach_sqrt(run.of(squares));
      at::_foreach_add_(roots, epsilon);
    });
    at::_foreach_mul_(run.of(values), kept);
    at::_foreach_addcdiv_(run.of(values), run.of(means), roots, -rate);
  }
}

}  // namespace halftune
