#pragma once

#include <memory>
#include <optional>

#include "train/trainables.h"

namespace halftune {

class Optimizer;
class ShardedOptimizer;
class UpdateKernels;

struct UpdateNumbers {
  double loss_scale = 1;      // by which the gradients are too large
  double learning_rate = 0;   // the schedule's
  std::int64_t update = 0;    // counts applied updates from 1, with this one
  std::int64_t averaged = 0;  // likewise for the moving average
};

// For an update that is queued before the host has read the last one's figures, there is a second set, and
// the device takes that if it skipped the last. If no lower scale could have saved the last, the host must
// step in, so this one changes nothing and reports itself skipped.
struct UpdateChoice {
  UpdateNumbers usual;
  std::optional<UpdateNumbers> after_a_skip;
};

// Unscaling, the norm, clipping, skipping, the optimizer and the moving average, with no word from the host.
// All state stays with the optimizer and the average, which must outlive it, and may take over at any step.
class DeviceUpdate {
 public:
  // Null where its kernels do not run, or the group has several processes. The gradients are contiguous fp32
  // tensors of the trainables' shapes, by name; they are read and never changed. A trainable that is not
  // among them is left alone, though the average still follows it. All allocating happens here.
  static std::unique_ptr<DeviceUpdate> make(const NamedTensors& gradients, ShardedOptimizer& optimizer,
                                            MovingAverage& average, double clip_norm);
  DeviceUpdate(const DeviceUpdate&) = delete;
  DeviceUpdate& operator=(const DeviceUpdate&) = delete;
  ~DeviceUpdate();

  // At other gradients, from the next launch or replay on. Returns false if its kernels cannot follow them.
  bool point_at(const NamedTensors& gradients);

  // Before each launch or replay, outside any graph. It uploads to a fixed address with no wait, in stream
  // order.
  void set(const UpdateChoice& numbers);

  // The loss scale that the next update would undo, as a tensor on the device. It does not wait.
  at::Tensor loss_scale(const UpdateChoice& numbers) const;

  // Capturable, and allocates nothing. It changes nothing if the loss (one fp32 value) or the norm is not
  // finite. Returns the figures.
  at::Tensor launch(const at::Tensor& loss);

  // A lasting fp32 tensor: the unscaled gradients' norm before clipping, 1 if skipped or else 0, and the
  // effective rate before the update.
  at::Tensor figures() const;

 private:
  DeviceUpdate(const NamedTensors& gradients, Optimizer& optimizer, const MovingAverage& average,
               double clip_norm);

  at::Tensor last_was_skipped() const;

  Optimizer& optimizer_;
  const MovingAverage& average_;
  double clip_norm_;
  std::unique_ptr<UpdateKernels> kernels_;
  at::Tensor averages_;  // their addresses
};

}  // namespace halftune
