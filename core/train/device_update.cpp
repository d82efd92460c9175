#include "train/device_update.h"

#include <ATen/ATen.h>

#include "nn/launch.h"
#include "train/sharded_optimizer.h"
#include "train/update_kernels.h"

namespace halftune {

std::unique_ptr<DeviceUpdate> DeviceUpdate::make(const NamedTensors& gradients, ShardedOptimizer& optimizer,
                                                 MovingAverage& average, double clip_norm) {
  Optimizer* const whole = optimizer.unshared();
  if (whole == nullptr || !UpdateKernels::serve(*whole, gradients)) return nullptr;
  return std::unique_ptr<DeviceUpdate>(new DeviceUpdate(gradients, *whole, average, clip_norm));
}

DeviceUpdate::DeviceUpdate(const NamedTensors& gradients, Optimizer& optimizer, const MovingAverage& average,
                           double clip_norm)
    : optimizer_(optimizer),
      average_(average),
      clip_norm_(clip_norm),
      kernels_(std::make_unique<UpdateKernels>(optimizer)) {
  kernels_->point_at(gradients);
  if (!average.values().empty())
    averages_ = uploaded(kernels_->addresses_of(average.values()), optimizer.device());
}

DeviceUpdate::~DeviceUpdate() = default;

bool DeviceUpdate::point_at(const NamedTensors& gradients) {
  if (!UpdateKernels::serve(optimizer_, gradients)) return false;
  kernels_->point_at(gradients);
  return true;
}

at::Tensor DeviceUpdate::figures() const { return kernels_->figures().narrow(0, 0, 3); }

at::Tensor DeviceUpdate::last_was_skipped() const { return figures()[1] != 0; }

void DeviceUpdate::set(const UpdateChoice& numbers) {
  const auto schedule_of = [&](const UpdateNumbers& own) {
    cuda::UpdateSchedule schedule = kernels_->schedule_of(own.update, own.learning_rate);
    schedule.unscale = static_cast<float>(1 / own.loss_scale);
    schedule.average_weight = static_cast<float>(average_.weight_at(own.averaged));
    schedule.presumes = numbers.after_a_skip.has_value();
    return schedule;
  };
  kernels_->set(schedule_of(numbers.usual));
  if (numbers.after_a_skip) kernels_->set_if(last_was_skipped(), schedule_of(*numbers.after_a_skip));
  optimizer_.note_outside_change();
}

at::Tensor DeviceUpdate::loss_scale(const UpdateChoice& numbers) const {
  at::Tensor scale = at::full({}, numbers.usual.loss_scale, figures().options());
  if (numbers.after_a_skip) scale.masked_fill_(last_was_skipped(), numbers.after_a_skip->loss_scale);
  return scale;
}

at::Tensor DeviceUpdate::launch(const at::Tensor& loss) {
  TORCH_CHECK(loss.scalar_type() == at::kFloat && loss.numel() == 1 && loss.device() == optimizer_.device());
  cuda::UpdateArguments given = kernels_->arguments();
  given.loss = cuda::pointer_to<float>(loss);
  given.clip_norm = static_cast<float>(clip_norm_);
  given.averages = cuda::pointer_to<cuda::Pointer<float>>(averages_);
  kernels_->launch({"update", "gradient_squares"}, given.chunks, given);
  kernels_->launch({"update", "judge_gradients"}, 1, given);
  kernels_->launch_optimizer();
  if (averages_.defined()) kernels_->launch({"update", "moving_average"}, given.chunks, given);
  return figures();
}

}  // namespace halftune
