#include "train/stepper.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "device/cuda_tuning.h"
#include "device/device.h"
#include "train/pooling.h"

namespace halftune {

Stepper::Stepper(Task& task, const StepOptions& options, ProcessGroup& group)
    : task_(task),
      group_(group),
      options_(options),
      trainables_(task.trainables()),
      optimizer_(trainables_, options.optimizer, group),
      average_(trainables_, group.leads() ? options.ema_decay : 0),
      progress_{.scaler = options.scaler} {}

std::vector<PartLoss> Stepper::accumulate_gradients(Channel& channel, const StepWatchers& watchers) {
  if (watchers.before_parts) watchers.before_parts();
  Inspection* const inspection = watchers.inspection;
  const std::int64_t step = progress_.step + 1;
  std::vector<PartLoss> parts;
  for (std::int64_t part = group_.rank(), count = task_.part_count(step); part < count;
       part += group_.size()) {
    group_.throw_if_ended();
    std::optional<ProfiledRange> phase(std::in_place, "inputs");
    const PartInputs inputs = task_.inputs({step, part}, channel);
    task_.expect(part + group_.size() < count ? PartRequest{step, part + group_.size()}
                                              : PartRequest{step + 1, group_.rank()});
    if (inspection != nullptr) inspection->end_phase(&StepSeconds::inputs);
    phase.emplace("forward");
    PartLoss& loss = parts.emplace_back(task_.loss({step, part}, inputs));
    if (inspection != nullptr) inspection->end_phase(&StepSeconds::forward);
    phase.emplace("backward");
    if (loss.share.requires_grad()) (loss.share * progress_.scaler.factor()).backward();
    loss.share = loss.share.detach();
    if (inspection != nullptr) inspection->end_phase(&StepSeconds::backward);
  }
  task_.verify_files();
  // An update cannot be taken back, so its room is proved first.
  std::vector<std::int64_t> room = pooling_bytes(group_, trainables_);
  room.push_back(optimizer_.scratch_bytes() + scalars_bytes(0));
  require_room(trainables_.device(), room);
  return parts;
}

StepEvent Stepper::step(Channel& channel, const StepWatchers& watchers) {
  const auto start = std::chrono::steady_clock::now();
  const ProfiledRange range("step");
  group_.command(GroupCommand::step);
  const std::int64_t step = progress_.step + 1;
  const at::Device device = trainables_.device();
  PooledParts pooled;
  StepEvent event;
  // Alone, a step can be taken again until its update begins. In a team, it cannot once its parts are pooled.
  bool committed = group_.size() > 1;
  const Persistence before_update = committed ? watchers.persist : try_once;
  const std::optional<Shortage> own_shortage = attempt(device, [&] {
    pooled = pool_parts(
        group_, trainables_, [&](Channel& own) { return accumulate_gradients(own, watchers); }, before_update,
        channel);
    if (pooled.shortage) return;
    const ProfiledRange phase("update");
    event = measure(pooled.parts, watchers, before_update);
    committed = true;
    update(event, watchers.persist);
  });
  if (own_shortage && committed) {
    throw RunError("Memory was taken away in the middle of step ", step,
                   "'s update, which cannot be taken back. ",
                   "Earlier checkpoints are whole: close other programs, and run it again with --resume.");
  }
  if (const std::optional<Shortage> shortage = own_shortage ? own_shortage : pooled.shortage) {
    trainables_.clear_gradients();
    throw OutOfMemory(*shortage, "Step ", step, " does not fit.");
  }
  if (watchers.ledger != nullptr) {
    for (auto loss = event.examples.begin(); const PartLoss& part : pooled.parts) {
      for (const PartExample& example : part.examples) watchers.ledger->add(example.source, *loss++);
    }
  }
  event.memory = memory_use(device);
  event.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return event;
}

StepEvent Stepper::measure(const std::vector<PartLoss>& parts, const StepWatchers& watchers,
                           const Persistence& persist) {
  const std::vector<at::Tensor> gradients = trainables_.gradients();
  if (gradients.empty()) {
    throw InputError("No gradient reaches what trains: the model's output does not depend on any of it. ",
                     "Check that the chosen layers are in use, and that the captions hold any new token.");
  }
  at::Tensor loss;
  at::Tensor overflowed;
  persist([&] {
    loss = parts.front().share;
    for (const PartLoss& part : std::span(parts).subspan(1)) loss = loss + part.share;
    overflowed = at::zeros({}, loss.options());
    at::_amp_foreach_non_finite_check_and_unscale_(
        gradients, overflowed, at::full({}, 1 / progress_.scaler.factor(), loss.options()));
  });
  if (watchers.on_gradients) watchers.on_gradients();

  const ProfiledRange range("metrics");
  at::Tensor metrics;
  persist([&] {
    if (watchers.inspection != nullptr) watchers.inspection->measure_gradients();
    std::vector<at::Tensor> figures = {at::stack({loss, total_norm(gradients), overflowed})};
    for (const PartLoss& part : parts) {
      if (part.errors.defined()) figures.push_back(part.errors);
    }
    // The step's one wait for the device.
    metrics = at::cat(figures).cpu();
  });
  // Another machine may round the norm differently.
  group_.broadcast(metrics, 0);

  StepEvent event{.step = progress_.step + 1,
                  .loss = metrics[0].item<double>(),
                  .gradient_norm = metrics[1].item<double>(),
                  .learning_rate = optimizer_.effective_rate(options_.schedule.at(progress_.updates))};
  for (std::int64_t index = 3; const PartLoss& part : parts) {
    event.tokens += part.tokens;
    for (const PartExample& example : part.examples)
      event.examples.push_back({example.timestep, metrics[index++].item<double>()});
  }
  event.skipped =
      metrics[2].item<bool>() || !std::isfinite(event.loss) || !std::isfinite(event.gradient_norm);
  if (!event.skipped && options_.clip_norm > 0)
    persist([&] { clip_to_norm(gradients, event.gradient_norm, options_.clip_norm); });
  return event;
}

void Stepper::update(StepEvent& event, const Persistence& persist) {
  if (!event.skipped) {
    const c10::NoGradGuard no_grad;
    const double rate = options_.schedule.at(progress_.updates);
    optimizer_.apply(++progress_.updates, rate, persist);
    if (options_.ema_decay > 0) average_.advance(++progress_.averaged_updates);
    progress_.learned = progress_.learned || (rate > 0 && event.gradient_norm > 0);
  }
  progress_.step = event.step;
  trainables_.clear_gradients();
  const bool hopeless = event.skipped && (!std::isfinite(event.loss) || progress_.scaler.factor() <= 1);
  progress_.hopeless_steps = hopeless ? progress_.hopeless_steps + 1 : 0;
  progress_.skipped_steps = event.skipped ? progress_.skipped_steps + 1 : 0;
  if (!std::isfinite(event.loss)) ++progress_.lost_steps;
  progress_.scaler.update(event.skipped);
  event.scale = progress_.scaler.factor();
}

void Stepper::forget_skipped_steps() {
  group_.command(GroupCommand::forget_skipped_steps);
  progress_ = {.step = progress_.step - progress_.skipped_steps,
               .updates = progress_.updates,
               .scaler = options_.scaler,
               .learned = progress_.learned,
               .averaged_updates = progress_.averaged_updates};
}

void Stepper::save(const fs::path& path, const nlohmann::json& run, const Milestones& milestones) const {
  write_checkpoint(path, {progress_, stream_of(trainables_.tensors()), optimizer_.state(),
                          stream_of(average_.values()), run, milestones});
}

void Stepper::restore(const Checkpoint& checkpoint) {
  copy_values(checkpoint.trainables, trainables_.tensors());
  optimizer_.restore(checkpoint.optimizer);
  // An average that is switched on now starts from the live values.
  if (!average_.values().empty())
    copy_values(checkpoint.ema.empty() ? checkpoint.trainables : checkpoint.ema, average_.values());
  progress_ = checkpoint.progress;
  if (options_.ema_decay == 0) progress_.averaged_updates = 0;
  progress_.scaler.enabled = options_.scaler.enabled;
  progress_.scaler.growth_interval = options_.scaler.growth_interval;
}

}  // namespace halftune
