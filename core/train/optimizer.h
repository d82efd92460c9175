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

// Leaves alone a tensor that no gradient reached.
class Optimizer {
 public:
  Optimizer(const Trainables& trainables, OptimizerOptions options)
      : parameters(trainables.tensors()), settings(std::move(options)) {
    std::erase_if(parameters, [&](const auto& entry) { return !settings.owns(entry.first); });
  }
  virtual ~Optimizer() = default;

  // `update` counts applied updates, from 1. Call it with gradient recording off.
  virtual void apply(std::int64_t update, double learning_rate, const Persistence& persist) = 0;

  // No less than the temporaries of an update take at any one time, apart from a few scalars.
  virtual std::int64_t scratch_bytes() const { return 0; }

  // What the schedule's rate amounts to.
  virtual double effective_rate(double learning_rate) const { return learning_rate; }

  // The live tensors that a checkpoint must hold.
  virtual const NamedTensors& state() const { return memory; }

 protected:
  NamedTensors parameters;
  OptimizerOptions settings;
  NamedTensors memory;
};

std::unique_ptr<Optimizer> make_optimizer(const Trainables& trainables, const OptimizerOptions& options);

}  // namespace halftune
