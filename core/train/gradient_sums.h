#pragma once

#include <functional>

#include "train/trainables.h"

namespace halftune {

// For each trainable in name order, whether a gradient came to it.
using Reached = std::vector<bool>;

// The gradients of a step at addresses that last, so that graphs can write and read them.
class GradientSums {
 public:
  // Up to this size of all trainables, a pass keeps its own gradients until it ends. One launch then adds
  // many.
  static constexpr std::int64_t most_gathered_bytes = std::int64_t{256} << 20U;

  explicit GradientSums(const Trainables& trainables);

  void clear() const;
  // Can be captured.
  Reached add(const std::function<void()>& backward) const;

  // Makes those the trainables' own gradients, until these are cleared.
  void lend(const Reached& reached) const;

  // On the host: the norm of each, and a few values of each.
  std::pair<at::Tensor, at::Tensor> summary() const;

 private:
  const Trainables& trainables_;
  std::vector<at::Tensor> sums_;
  bool gathers_;
};

}  // namespace halftune
