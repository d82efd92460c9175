#pragma once

#include "train/optimizer.h"

namespace halftune {

// Updates the parameters with as few fused calls as their rates allow. The moments are NAME.mean and
// NAME.square.
void adamw_update(const NamedTensors& parameters, const NamedTensors& moments,
                  const OptimizerOptions& options, std::int64_t update, double learning_rate,
                  const Persistence& persist);

// Zero moments for that parameter.
NamedTensors adamw_moments(const std::string& name, const at::Tensor& parameter);

class AdamW final : public Optimizer {
 public:
  AdamW(const Trainables& trainables, const OptimizerOptions& options);
  void apply(std::int64_t update, double learning_rate, const Persistence& persist) override;
};

}  // namespace halftune
