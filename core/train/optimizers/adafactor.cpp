#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "train/optimizers/optimizers.h"

namespace halftune {

// A vector counts as a matrix of one row, whose columns then hold every square.
Adafactor::Adafactor(const Trainables& trainables, const OptimizerOptions& options)
    : Optimizer(trainables, options) {
  for (const auto& [name, parameter] : parameters) {
    const at::Tensor matrix = at::atleast_2d(parameter.detach());
    memory[name + ".rows"] = matrix.new_zeros(matrix.narrow(-1, 0, 1).sizes());
    memory[name + ".columns"] = matrix.new_zeros(matrix.narrow(-2, 0, 1).sizes());
  }
}

double Adafactor::novelty(std::int64_t update) { return std::pow(static_cast<double>(update), -0.8); }

// The squares, the direction, its squares and its clipped form, and the steps from the factors to the
// direction.
std::int64_t Adafactor::plain_scratch_bytes() const {
  std::size_t most = 0;
  for (const auto& [name, parameter] : parameters) {
    most = std::max(most, 4 * parameter.nbytes() + 3 * memory.at(name + ".rows").nbytes() +
                              memory.at(name + ".columns").nbytes());
  }
  return static_cast<std::int64_t>(most);
}

void Adafactor::apply_plainly(std::int64_t update, double learning_rate, const Persistence& persist) {
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.grad().defined()) continue;
    const at::Tensor gradient = at::atleast_2d(parameter.grad());
    at::Tensor row_means;
    at::Tensor column_means;
    persist([&] {
      const at::Tensor squares = gradient.square() + 1e-30;
      row_means = squares.mean(-1, /*keepdim=*/true);
      column_means = squares.mean(-2, /*keepdim=*/true);
    });
    const at::Tensor rows = memory.at(name + ".rows").lerp_(row_means, novelty(update));
    const at::Tensor columns = memory.at(name + ".columns").lerp_(column_means, novelty(update));
    const double rate = learning_rate * settings.rate_factor(name);
    at::Tensor clipped;
    persist([&, &values = parameter] {
      const at::Tensor direction =
          (rows / rows.mean(-2, /*keepdim=*/true)).rsqrt() * columns.rsqrt() * gradient;
      clipped = (direction / direction.square().mean().sqrt().clamp_min(1)).view_as(values);
    });
    persist([&, &values = parameter] { values.mul_(1 - rate * settings.weight_decay); });
    parameter.sub_(clipped, rate);
  }
}

}  // namespace halftune
