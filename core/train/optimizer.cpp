#include "train/optimizer.h"

#include "train/optimizers/optimizers.h"

namespace halftune {

std::unique_ptr<Optimizer> make_optimizer(const Trainables& trainables, const OptimizerOptions& options) {
  switch (options.kind) {
    case OptimizerKind::adamw8bit:
      return std::make_unique<AdamW8Bit>(trainables, options);
    case OptimizerKind::adafactor:
      return std::make_unique<Adafactor>(trainables, options);
    case OptimizerKind::prodigy:
      return std::make_unique<Prodigy>(trainables, options);
    case OptimizerKind::adamw:
      break;
  }
  return std::make_unique<AdamW>(trainables, options);
}

}  // namespace halftune
