#pragma once

#include <functional>
#include <memory>

#include "base/choices.h"
#include "train/persistence.h"
#include "train/trainables.h"

namespace halftune {

struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::adamw;
  double weight_decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double prodigy_coefficient = 1;
  // Multiplies the learning rate of the tensor of that name. Prodigy has one rate for all.
  std::function<double(const std::string&)> rate_factor = [](const std::string&) { return 1.0; };
  // Where processes share the work: which tensors this one updates, and how it adds its sums to the others'.
  std::function<bool(const std::string&)> owns = [](const std::string&) { return true; };
  std::function<void(const at::Tensor&)> sum_over_shards = [](const at::Tensor&) {};
};

class UpdateKernels;

// Leaves alone a tensor that no gradient reached. Each kind is written in plain ATen calls, which our kernels
// stand in for where they run, on the same state.
class Optimizer {
 public:
  Optimizer(const Trainables& trainables, OptimizerOptions options);
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer();

  // `update` counts applied updates, from 1. Call it with gradient recording off.
  void apply(std::int64_t update, double learning_rate, const Persistence& persist);

  // No less than the temporaries of an update take at any one time, apart from a few scalars.
  std::int64_t scratch_bytes() const;

  // What the schedule's rate amounts to.
  virtual double effective_rate(double learning_rate) const { return learning_rate; }

  // The live tensors that a checkpoint must hold.
  const NamedTensors& state() const { return memory; }
  // Whoever else writes to them calls this, since the host may hold a copy.
  virtual void note_outside_change() {}

  // Those that this process updates.
  const NamedTensors& tensors() const { return parameters; }
  const OptimizerOptions& options() const { return settings; }
  at::Device device() const { return device_; }

 protected:
  virtual void apply_plainly(std::int64_t update, double learning_rate, const Persistence& persist) = 0;
  virtual std::int64_t plain_scratch_bytes() const { return 0; }
  virtual void end_update() {}

  NamedTensors parameters;
  OptimizerOptions settings;
  NamedTensors memory;

 private:
  at::Device device_;
  std::unique_ptr<UpdateKernels> kernels_;
};

std::unique_ptr<Optimizer> make_optimizer(const Trainables& trainables, const OptimizerOptions& options);

}  // namespace halftune
