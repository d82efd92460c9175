#include "train/optimizer.h"

#include "train/optimizers/optimizers.h"
#include "train/update_kernels.h"

namespace halftune {

Optimizer::Optimizer(const Trainables& trainables, OptimizerOptions options)
    : parameters(trainables.tensors()), settings(std::move(options)), device_(trainables.device()) {
  std::erase_if(parameters, [&](const auto& entry) { return !settings.owns(entry.first); });
}

Optimizer::~Optimizer() = default;

void Optimizer::apply(std::int64_t update, double learning_rate, const Persistence& persist) {
  // Whichever path each process takes, they must all agree on whether there are sums to add up.
  if (settings.kind == OptimizerKind::prodigy && learning_rate == 0) return;
  const NamedTensors gradients = gradients_by_name(parameters);
  if (UpdateKernels::serve(*this, gradients)) {
    if (!kernels_) persist([&] { kernels_ = std::make_unique<UpdateKernels>(*this); });
    kernels_->point_at(gradients);
    kernels_->set(kernels_->schedule_of(update, learning_rate));
    kernels_->launch_optimizer();
  } else {
    apply_plainly(update, learning_rate, persist);
  }
  end_update();
}

std::int64_t Optimizer::scratch_bytes() const {
  return UpdateKernels::serve(*this) ? UpdateKernels::bytes_for(*this) : plain_scratch_bytes();
}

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
