#pragma once

#include "train/optimizer.h"

namespace halftune {

// Mishchenko and Defazio's Adam, which estimates the distance to the solution and takes it for its rate. As
// prodigyopt has it with decouple, use_bias_correction and safeguard_warmup on.
class Prodigy final : public Optimizer {
 public:
  Prodigy(const Trainables& trainables, const OptimizerOptions& options);
  void apply(std::int64_t update, double learning_rate) override;
  double effective_rate(double learning_rate) const override;

 private:
  // Kept in a tensor on the CPU, for checkpoints.
  double& number(const char* name) const { return *memory.at(name).data_ptr<double>(); }
};

}  // namespace halftune
