#pragma once

#include "train/optimizer.h"

namespace halftune {

// As transformers has it with relative_step and scale_parameter off, so that it follows the learning rate. A
// matrix remembers only the mean squared gradient of each row and column.
class Adafactor final : public Optimizer {
 public:
  Adafactor(const Trainables& trainables, const OptimizerOptions& options);
  void apply(std::int64_t update, double learning_rate, const Persistence& persist) override;
  std::int64_t scratch_bytes() const override;
};

}  // namespace halftune
