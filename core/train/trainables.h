#pragma once

#include "nn/tensor_io.h"

namespace halftune {

// The tensors that training may change. Holding one proves that it is not empty and that all are fp32 and
// trainable, so the optimizer, the scaler and clipping need not ask.
class Trainables {
 public:
  explicit Trainables(NamedTensors tensors);

  const NamedTensors& tensors() const { return tensors_; }

  // Those that the backward passes reached, in name order.
  std::vector<at::Tensor> gradients() const;
  void clear_gradients() const;

 private:
  NamedTensors tensors_;
};

// Overwrites each target with the stored tensor of its name. The targets keep their type and device, and the
// file does not stay resident.
void copy_values(const TensorTable& stored, const NamedTensors& targets);

// Neighbours in a list of tensors.
struct TensorRun {
  std::size_t first = 0;
  std::size_t count = 0;

  at::TensorList of(at::TensorList tensors) const { return tensors.slice(first, count); }
};

// Cuts a list into runs that are small enough to copy. A large tensor is a run of its own.
std::vector<TensorRun> bounded_runs(at::TensorList tensors);

// The norm of all the gradients as one vector, as a tensor on their device.
at::Tensor total_norm(at::TensorList gradients);
void clip_to_norm(at::TensorList gradients, double norm, double limit);

}  // namespace halftune
