#pragma once

#include "device/transfer.h"
#include "train/optimizer.h"

namespace halftune {

// Mishchenko and Defazio's Adam, which estimates the distance to the solution and takes it for its rate. As
// prodigyopt has it with decouple, use_bias_correction and safeguard_warmup on.
class Prodigy final : public Optimizer {
 public:
  Prodigy(const Trainables& trainables, const OptimizerOptions& options);
  void apply(std::int64_t update, double learning_rate, const Persistence& persist) override;
  std::int64_t scratch_bytes() const override;
  double effective_rate(double learning_rate) const override;
  const NamedTensors& state() const override;

 private:
  double number(const char* name) const { return state().at(name).item<double>(); }

  at::Device device_;
  // The distance, the alignment and the count of updates. The host needs them only in the next step.
  Readback numbers_;
};

}  // namespace halftune
