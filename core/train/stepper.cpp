#include "train/stepper.h"

#include <ATen/ATen.h>

#include "base/error.h"
#include "nn/device.h"

namespace halftune {

Stepper::Stepper(Task& task, const StepOptions& options)
    : task_(task),
      options_(options),
      trainables_(task.trainables()),
      optimizer_(trainables_, options.weight_decay),
      progress_{.scaler = options.scaler} {}

at::Tensor Stepper::accumulate_gradients(std::int64_t step, Channel& channel) {
  at::Tensor total;
  for (std::int64_t part = 0, parts = task_.part_count(step); part < parts; ++part) {
    const at::Tensor loss = task_.loss(step, part, channel);
    if (loss.requires_grad()) (loss * progress_.scaler.factor()).backward();
    total = part == 0 ? loss.detach() : total + loss.detach();
  }
  return total;
}

StepEvent Stepper::step(Channel& channel) {
  const auto start = std::chrono::steady_clock::now();
  const at::Tensor loss = accumulate_gradients(progress_.step + 1, channel);
  const std::vector<at::Tensor> gradients = trainables_.gradients();
  if (gradients.empty()) {
    throw InputError("No gradient reaches the adapter: the model's output does not depend on any of its ",
                     "modules. Check adapter.targets.");
  }
  at::Tensor overflowed = at::zeros({}, loss.options());
  at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflowed,
                                                 at::full({}, 1 / progress_.scaler.factor(), loss.options()));
  // The step's one wait for the device.
  const at::Tensor metrics = at::stack({loss, total_norm(gradients), overflowed}).cpu();

  StepEvent event{.step = ++progress_.step,
                  .loss = metrics[0].item<double>(),
                  .gradient_norm = metrics[1].item<double>(),
                  .learning_rate = options_.schedule.at(progress_.updates)};
  event.skipped =
      metrics[2].item<bool>() || !std::isfinite(event.loss) || !std::isfinite(event.gradient_norm);
  if (!event.skipped) {
    if (options_.clip_norm > 0) clip_to_norm(gradients, event.gradient_norm, options_.clip_norm);
    optimizer_.apply(++progress_.updates, event.learning_rate);
  }
  trainables_.clear_gradients();
  const bool hopeless = event.skipped && (!std::isfinite(event.loss) || progress_.scaler.factor() <= 1);
  progress_.hopeless_steps = hopeless ? progress_.hopeless_steps + 1 : 0;
  progress_.scaler.update(event.skipped);

  event.scale = progress_.scaler.factor();
  event.memory = memory_use(loss.device());
  event.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return event;
}

void Stepper::save(const fs::path& path, const nlohmann::json& run) const {
  const NamedTensors values = on_host(trainables_.tensors());
  const NamedTensors moments = on_host(optimizer_.state());
  write_checkpoint(path, {progress_, stored_view_of(values), stored_view_of(moments), run});
}

void Stepper::restore(const Checkpoint& checkpoint) {
  copy_values(checkpoint.trainables, trainables_.tensors());
  copy_values(checkpoint.optimizer, optimizer_.state());
  progress_ = checkpoint.progress;
  progress_.scaler.enabled = options_.scaler.enabled;
  progress_.scaler.growth_interval = options_.scaler.growth_interval;
}

}  // namespace halftune
