#pragma once

#include "device/transfer.h"
#include "train/device_update.h"
#include "train/replayed_parts.h"

namespace halftune {

// The fast path's update, which the host queues and does not wait for. The device unscales and clips the
// gradients, and decides whether to skip it.
class QueuedUpdate {
 public:
  QueuedUpdate(const Trainables& trainables, ShardedOptimizer& optimizer, MovingAverage& average,
               double clip_norm)
      : trainables_(trainables), optimizer_(optimizer), average_(average), clip_norm_(clip_norm) {}

  // For the gradients that the trainables hold now. It changes none of the run's state. If it returns false,
  // they are for the plain update. With graphs, it is recorded beside them.
  bool prepare(const UpdateChoice& numbers, ReplayedParts* graphs);

  // Of the next update's backward passes. It is on the device where that has the choice.
  at::Tensor loss_scale(const UpdateChoice& numbers) const;

  // If it throws, it has changed nothing. The figures are those of step_figures, and then the effective rate.
  Readback queue(const std::vector<PartLoss>& parts, const ReplayedParts* graphs);

 private:
  void record_beside(ReplayedParts& graphs);

  const Trainables& trainables_;
  ShardedOptimizer& optimizer_;
  MovingAverage& average_;
  double clip_norm_;
  // There is one for all steps, since it remembers whether the last was skipped.
  std::unique_ptr<DeviceUpdate> kernels_;
  at::Tensor loss_;  // that they read
};

// A step's loss, from its parts in their order.
at::Tensor total_loss(const std::vector<PartLoss>& parts);

// The loss, the gradients' norm and whether they overflowed, and then each example's error.
at::Tensor step_figures(const at::Tensor& first_three, const std::vector<PartLoss>& parts);

}  // namespace halftune
