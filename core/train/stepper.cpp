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

std::vector<PartLoss> Stepper::accumulate_gradients(Channel& channel, Inspection* inspection) {
  const std::int64_t step = progress_.step + 1;
  std::vector<PartLoss> parts;
  for (std::int64_t part = 0, count = task_.part_count(step); part < count; ++part) {
    PartLoss& loss = parts.emplace_back(task_.loss(step, part, channel));
    if (inspection != nullptr) {
      inspection->end_phase(&StepSeconds::forward);
      inspection->move_to_inputs(loss.input_seconds);
    }
    if (loss.share.requires_grad()) (loss.share * progress_.scaler.factor()).backward();
    loss.share = loss.share.detach();
    if (inspection != nullptr) inspection->end_phase(&StepSeconds::backward);
  }
  return parts;
}

StepEvent Stepper::step(Channel& channel, const StepWatchers& watchers) {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<PartLoss> parts = accumulate_gradients(channel, watchers.inspection);
  at::Tensor loss = parts.front().share;
  for (const PartLoss& part : std::span(parts).subspan(1)) loss = loss + part.share;
  const std::vector<at::Tensor> gradients = trainables_.gradients();
  if (gradients.empty()) {
    throw InputError("No gradient reaches the adapter: the model's output does not depend on any of its ",
                     "modules. Check adapter.targets.");
  }
  at::Tensor overflowed = at::zeros({}, loss.options());
  at::_amp_foreach_non_finite_check_and_unscale_(gradients, overflowed,
                                                 at::full({}, 1 / progress_.scaler.factor(), loss.options()));
  if (watchers.on_gradients) watchers.on_gradients();
  if (watchers.inspection != nullptr) watchers.inspection->measure_gradients();

  std::vector<at::Tensor> figures = {at::stack({loss, total_norm(gradients), overflowed})};
  for (const PartLoss& part : parts) {
    if (part.errors.defined()) figures.push_back(part.errors);
  }
  // The step's one wait for the device.
  const at::Tensor metrics = at::cat(figures).cpu();

  StepEvent event{.step = ++progress_.step,
                  .loss = metrics[0].item<double>(),
                  .gradient_norm = metrics[1].item<double>(),
                  .learning_rate = options_.schedule.at(progress_.updates)};
  for (std::int64_t index = figures.front().size(0); const PartLoss& part : parts) {
    for (const double timestep : part.timesteps) {
      event.examples.push_back({timestep, metrics[index++].item<double>()});
    }
  }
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
