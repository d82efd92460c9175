#pragma once

#include "device/transfer.h"
#include "train/device_update.h"
#include "train/replayed_parts.h"

namespace halftune {

// The fast path's steps, which the host queues and does not wait for. The device unscales and clips the
// gradients, and decides whether to skip the update.
class StepQueue {
 public:
  using MakeUpdate = std::function<std::unique_ptr<DeviceUpdate>(const NamedTensors& gradients)>;

  StepQueue(Task& task, const Trainables& trainables, bool replays, MakeUpdate make_update);

  bool knows(const std::vector<PartInputs>& parts) const { return parts_.knows(parts); }

  // Leaves the scaled gradients with the trainables. It changes nothing else.
  std::vector<PartLoss> queue_parts(const std::vector<PartInputs>& parts, const UpdateNumbers& numbers,
                                    Inspection* inspection);

  // Otherwise the gradients are for the plain update.
  bool can_update() const { return updates_.contains(reached_) && updates_.at(reached_).kernels; }

  // Of the latest parts. If it throws, it has changed nothing. The figures are those of step_figures, and
  // then the effective rate.
  Readback queue_update(const std::vector<PartLoss>& parts);

  // Gives all its memory back, for eager work.
  void release();

 private:
  struct Update {
    std::unique_ptr<DeviceUpdate> kernels;  // null where they do not run
    at::Tensor figures;                     // which they write to
  };

  void record_update();

  ReplayedParts parts_;
  MakeUpdate make_update_;
  Reached reached_;  // by the latest parts
  std::map<Reached, Update> updates_;
  at::Tensor loss_;  // that an update reads
};

// A step's loss, from its parts in their order.
at::Tensor total_loss(const std::vector<PartLoss>& parts);

// The loss, the gradients' norm and whether they overflowed, and then each example's error.
at::Tensor step_figures(const at::Tensor& first_three, const std::vector<PartLoss>& parts);

}  // namespace halftune
