#pragma once

#include "nn/storage/stand_ins.h"

namespace halftune {

// The tensors that training may change. Holding one proves that it is not empty and that all are fp32 and
// trainable, so the optimizer, the scaler and clipping need not ask.
class Trainables {
 public:
  explicit Trainables(NamedTensors tensors);

  // Those that this process holds.
  const NamedTensors& tensors() const { return tensors_; }
  // With stand-ins for the sharded ones.
  const NamedTensors& all() const { return all_; }
  bool is_sharded() const { return sharded_; }
  // Those that every process holds.
  Trainables replicated() const;
  at::Device device() const { return tensors_.begin()->second.device(); }

  // Those that the backward passes reached, in name order.
  std::vector<at::Tensor> gradients() const;
  void clear_gradients() const;

 private:
  NamedTensors all_;
  NamedTensors tensors_;
  bool sharded_ = has_stand_ins(all_);
};

// Of those that have one.
NamedTensors gradients_by_name(const NamedTensors& tensors);

// Overwrites each target with the stored tensor of its name. The targets keep their type and device, and the
// file does not stay resident.
void copy_values(const TensorTable& stored, const NamedTensors& targets);

// Neighbours in a list of tensors.
struct TensorRun {
  std::size_t first = 0;
  std::size_t count = 0;

  at::TensorList of(at::TensorList tensors) const { return tensors.slice(first, count); }
};

inline constexpr std::int64_t most_run_bytes = std::int64_t{32} << 20U;

// Cuts a list into runs that are small enough to copy. A large tensor is a run of its own.
std::vector<TensorRun> bounded_runs(at::TensorList tensors, std::int64_t most_bytes = most_run_bytes);

std::int64_t total_bytes(const NamedTensors& tensors);

// Of that many tensors of one number, and a few to spare. A GPU's allocator gives no less than 512 bytes.
constexpr std::int64_t scalars_bytes(std::int64_t count) { return (count + 16) * 512; }

// The norm of all the gradients as one vector, as a tensor on their device.
at::Tensor total_norm(at::TensorList gradients);
void clip_to_norm(at::TensorList gradients, double norm, double limit);

// An exponential moving average of the trainables, as diffusers' EMAModel keeps it. It starts as their copy.
class MovingAverage {
 public:
  // With a decay of 0 it holds nothing.
  MovingAverage(const Trainables& trainables, double decay);

  // `update` counts the updates that it has seen, from 1.
  void advance(std::int64_t update);
  // Of the live values, in that update.
  double weight_at(std::int64_t update) const;

  // As Trainables has them.
  const NamedTensors& values() const { return values_; }
  const NamedTensors& all() const { return all_; }

 private:
  double decay_;
  NamedTensors all_;
  NamedTensors values_;
  std::vector<at::Tensor> live_;
};

}  // namespace halftune
