#include "train/stepper.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include "base/error.h"
#include "device/cuda_tuning.h"
#include "device/device.h"
#include "nn/fast_path.h"
#include "train/pooling.h"

namespace halftune {

Stepper::Stepper(Task& task, const StepOptions& options, ProcessGroup& group)
    : task_(task),
      group_(group),
      options_(options),
      trainables_(task.trainables()),
      optimizer_(trainables_, options.optimizer, group),
      average_(trainables_, group.leads() || trainables_.is_sharded() ? options.ema_decay : 0),
      progress_{.scaler = options.scaler} {}

std::unique_ptr<Stepper::Flight> Stepper::new_flight(std::int64_t step, const UpdateChoice& numbers,
                                                     const StepWatchers& watchers) const {
  auto flight = std::make_unique<Flight>();
  flight->step = step;
  flight->numbers = numbers;
  flight->loss_scale = queued_update_.loss_scale(numbers);
  if (watchers.inspects && watchers.inspects(step))
    flight->inspection = std::make_unique<Inspection>(trainables_);
  return flight;
}

UpdateNumbers Stepper::numbers_after(const Progress& progress) const {
  return {.loss_scale = progress.scaler.factor(),
          .learning_rate = options_.schedule.at(progress.updates),
          .update = progress.updates + 1,
          .averaged = progress.averaged_updates + 1};
}

PartInputs Stepper::inputs_of(PartRequest request, Channel& channel) {
  group_.throw_if_ended();
  const ProfiledRange range("inputs");
  PartInputs inputs = task_.inputs(request, channel);
  request.part += group_.size();
  task_.expect(request.part < task_.part_count(request.step) ? request
                                                             : PartRequest{request.step + 1, group_.rank()});
  return inputs;
}

PartLoss Stepper::run_eagerly(const PartRequest& request, const PartInputs& inputs, const Flight& flight) {
  Inspection* const inspection = flight.inspection.get();
  mark_phase(inspection, &StepSeconds::inputs);
  std::optional<ProfiledRange> phase(std::in_place, "forward");
  PartLoss loss = task_.loss(request, inputs);
  mark_phase(inspection, &StepSeconds::forward);
  phase.emplace("backward");
  if (loss.share.requires_grad()) (loss.share * flight.loss_scale).backward();
  loss.share = loss.share.detach();
  mark_phase(inspection, &StepSeconds::backward);
  return loss;
}

std::optional<std::vector<PartLoss>> Stepper::run_parts(const Flight& flight, Channel& channel) {
  std::vector<PartRequest> requests;
  for (std::int64_t part = group_.rank(), count = task_.part_count(flight.step); part < count;
       part += group_.size()) {
    requests.push_back({flight.step, part});
  }
  std::vector<PartInputs> all;
  if (replayed_ && replayed_->is_in_use()) {
    for (const PartRequest& request : requests) all.push_back(inputs_of(request, channel));
    if (flight.numbers.after_a_skip && !replayed_->knows(all)) return std::nullopt;
    mark_phase(flight.inspection.get(), &StepSeconds::inputs);
    if (auto parts = replayed_->queue(all, flight.loss_scale, flight.inspection.get())) return parts;
  }
  std::vector<PartLoss> parts;
  parts.reserve(requests.size());
  for (const PartRequest& request : requests)
    parts.push_back(
        run_eagerly(request, all.empty() ? inputs_of(request, channel) : all[parts.size()], flight));
  return parts;
}

void Stepper::require_room_for_update(const Flight& flight) const {
  std::vector<std::int64_t> room = pooling_bytes(group_, replicated_);
  room.push_back(optimizer_.scratch_bytes() + scalars_bytes(0));
  if (flight.inspection) room.push_back(inspection_bytes(trainables_));
  require_room(trainables_.device(), room);
}

std::vector<PartLoss> Stepper::accumulate_gradients(const Flight& flight, Channel& channel,
                                                    const StepWatchers& watchers) {
  if (watchers.before_parts) watchers.before_parts();
  const at::Device device = trainables_.device();
  std::vector<PartLoss> parts;
  const auto run = [&] {
    parts = run_parts(flight, channel).value();
    task_.verify_files();
    require_room_for_update(flight);
  };
  if (!replayed_ && replays_ && FastPath::replays_on(device)) {
    // Offloaded blocks wait for the bus, and not for launches. Nor can a graph copy from unpinned memory.
    replays_ =
        std::ranges::none_of(task_.stores(), [](const auto& entry) { return entry.second->offloaded(); });
    if (replays_) replayed_ = std::make_unique<ReplayedParts>(task_, trainables_);
  }
  if (!replayed_ || !replayed_->is_in_use()) {
    run();
  } else if (attempt(device, run)) {
    // Giving up the graphs costs less speed than any thriftier plan.
    trainables_.clear_gradients();
    replayed_.reset();
    replays_ = false;
    release_spare_memory(device);
    run();
    FastPath::give_way("the steps' graphs", "the GPU has too little memory for them");
  }
  return parts;
}

bool Stepper::queue_update(Flight& flight) {
  if (!queued_update_.prepare(flight.numbers, replayed_.get())) return false;
  const ProfiledRange range("update");
  if (flight.inspection) flight.inspection->measure_gradients(flight.loss_scale);
  flight.figures = queued_update_.queue(flight.parts, replayed_.get());
  return true;
}

void Stepper::end_update(Flight& flight) const {
  trainables_.clear_gradients();
  // The step is taken, and must not be taken again for want of room to measure it.
  if (flight.inspection) attempt(trainables_.device(), [&] { flight.inspection->measure_update(); });
}

std::unique_ptr<Stepper::Flight> Stepper::begin_step(Channel& channel, const StepWatchers& watchers) {
  const std::int64_t step = progress_.step + 1;
  const UpdateNumbers numbers = numbers_after(progress_);
  std::unique_ptr<Flight> flight = new_flight(step, {numbers}, watchers);
  group_.command(GroupCommand::step, flight->inspection && trainables_.is_sharded());
  // Another process may have sent some since the last step, in a search for an overflow.
  if (trainables_.is_sharded()) trainables_.clear_gradients();
  const at::Device device = trainables_.device();
  std::optional<Shortage> shared_shortage;
  // Alone, a step can be taken again until its update begins. In a team, it cannot once its parts are pooled.
  bool committed = group_.size() > 1;
  const Persistence before_update = committed ? watchers.persist : try_once;
  const std::optional<Shortage> own_shortage = attempt(device, [&] {
    const auto own_gradients = [&](Channel& own) { return accumulate_gradients(*flight, own, watchers); };
    PooledParts pooled = pool_parts(group_, replicated_, own_gradients, before_update, channel);
    shared_shortage = pooled.shortage;
    if (shared_shortage) return;
    flight->parts = std::move(pooled.parts);
    if (watchers.on_gradients && !trainables_.gradients().empty()) watchers.on_gradients();
    if (queue_update(*flight)) return;
    const ProfiledRange phase("update");
    flight->event = measure(*flight, before_update);
    committed = true;
    if (!flight->event.skipped) {
      const c10::NoGradGuard no_grad;
      optimizer_.apply(numbers.update, numbers.learning_rate, watchers.persist);
      average_.advance(numbers.averaged);
    }
  });
  if (own_shortage && committed) {
    throw RunError("Memory was taken away in the middle of step ", step,
                   "'s update, which cannot be taken back. ",
                   "Earlier checkpoints are whole: close other programs, and run it again with --resume.");
  }
  if (const std::optional<Shortage> shortage = own_shortage ? own_shortage : shared_shortage) {
    trainables_.clear_gradients();
    throw OutOfMemory(*shortage, "Step ", step, " does not fit.");
  }
  end_update(*flight);
  return flight;
}

std::unique_ptr<Stepper::Flight> Stepper::begin_ahead(Channel& channel, const StepWatchers& watchers) {
  const UpdateChoice numbers{numbers_after(progress_after({})),
                             numbers_after(progress_after({.skipped = true}))};
  std::unique_ptr<Flight> flight;
  try {
    attempt(trainables_.device(), [&] {
      flight = new_flight(progress_.step + 2, numbers, watchers);
      auto parts = run_parts(*flight, channel);
      if (!parts) return;
      flight->parts = std::move(*parts);
      task_.verify_files();
      require_room_for_update(*flight);
      if (queue_update(*flight)) end_update(*flight);
    });
  } catch (const InputError&) {   // NOLINT(bugprone-empty-catch): it comes again, at its own step
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the run stops after the step before
  }
  trainables_.clear_gradients();
  return flight && flight->figures ? std::move(flight) : nullptr;
}

StepEvent Stepper::step(Channel& channel, const StepWatchers& watchers) {
  const auto start = ahead_ ? last_end_ : std::chrono::steady_clock::now();
  const ProfiledRange range("step");
  std::unique_ptr<Flight> flight = ahead_ ? std::move(ahead_) : begin_step(channel, watchers);
  StepEvent event = std::move(flight->event);
  if (flight->figures) {
    // Hopeless steps come in streaks.
    if (watchers.runs_ahead && progress_.hopeless_steps == 0) ahead_ = begin_ahead(channel, watchers);
    const ProfiledRange reading("metrics");
    const at::Tensor& figures = flight->figures->values();
    event = event_of(figures, flight->parts);
    if (const auto rate = figures[-1].item<float>(); rate != static_cast<float>(event.learning_rate))
      event.learning_rate = rate;
  }
  progress_ = progress_after(event);
  // The device has left its update out, so that a rescue finds the weights as they were.
  if (progress_.hopeless_steps > 0) ahead_.reset();
  event.scale = progress_.scaler.factor();
  if (watchers.ledger != nullptr) {
    for (auto loss = event.examples.begin(); const PartLoss& part : flight->parts) {
      for (const PartExample& example : part.examples) watchers.ledger->add(example.source, *loss++);
    }
  }
  if (flight->inspection) inspected_ = flight->inspection->finish(event.step, group_);
  flight.reset();
  event.memory = memory_use(trainables_.device());
  last_end_ = std::chrono::steady_clock::now();
  event.seconds = std::chrono::duration<double>(last_end_ - start).count();
  return event;
}

StepEvent Stepper::measure(Flight& flight, const Persistence& persist) {
  const std::vector<at::Tensor> gradients = trainables_.gradients();
  if (gradients.empty()) {
    throw InputError("No gradient reaches what trains: the model's output does not depend on any of it. ",
                     "Check that the chosen layers are in use, and that the captions hold any new token.");
  }
  at::Tensor loss;
  at::Tensor overflowed;
  persist([&] {
    loss = total_loss(flight.parts);
    overflowed = at::zeros({}, loss.options());
    // With no scale to take out, the norm shows an overflow as well.
    if (progress_.scaler.factor() == 1) return;
    at::_amp_foreach_non_finite_check_and_unscale_(
        gradients, overflowed, at::full({}, 1 / progress_.scaler.factor(), loss.options()));
  });
  const ProfiledRange range("metrics");
  const at::Tensor sums = trainables_.is_sharded() ? sums_over_shards(overflowed, persist) : at::Tensor();
  at::Tensor figures;
  persist([&] {
    if (sums.defined()) overflowed = sums[1];
    const at::Tensor norm = sums.defined() ? sums[0].sqrt() : total_norm(gradients);
    if (flight.inspection) flight.inspection->measure_gradients();
    // The step's one wait for the device.
    figures = step_figures(at::stack({loss, norm, overflowed}), flight.parts).cpu();
  });
  // Another machine may round the norm differently.
  group_.broadcast(figures, 0);

  StepEvent event = event_of(figures, flight.parts);
  event.learning_rate = optimizer_.effective_rate(event.learning_rate);
  if (!event.skipped && options_.clip_norm > 0)
    persist([&] { clip_to_norm(gradients, event.gradient_norm, options_.clip_norm); });
  return event;
}

at::Tensor Stepper::sums_over_shards(const at::Tensor& overflowed, const Persistence& persist) {
  at::Tensor sums;
  persist([&] {
    std::vector<at::Tensor> counted = {at::zeros({1}, overflowed.options())};
    for (const auto& [name, gradient] : gradients_by_name(trainables_.tensors())) {
      if (group_.leads() || !replicated_.tensors().contains(name)) counted.push_back(gradient);
    }
    sums = at::stack({total_norm(counted).square(), overflowed});
  });
  group_.sum(sums);
  return sums;
}

StepEvent Stepper::event_of(const at::Tensor& figures, const std::vector<PartLoss>& parts) const {
  StepEvent event{.step = progress_.step + 1,
                  .loss = figures[0].item<double>(),
                  .gradient_norm = figures[1].item<double>(),
                  .learning_rate = options_.schedule.at(progress_.updates)};
  at::Tensor pair_sums;
  for (std::int64_t index = 3; const PartLoss& part : parts) {
    event.tokens += part.tokens;
    for (const PartExample& example : part.examples)
      event.examples.push_back({example.timestep, figures[index++].item<double>()});
    if (!part.pair_sums.defined()) continue;
    const at::Tensor own = figures.narrow(0, index, part.pair_sums.numel());
    pair_sums = pair_sums.defined() ? pair_sums + own : own;
    index += own.numel();
  }
  if (pair_sums.defined()) event.preference = preference_of(pair_sums);
  event.skipped =
      figures[2].item<bool>() || !std::isfinite(event.loss) || !std::isfinite(event.gradient_norm);
  return event;
}

Progress Stepper::progress_after(const StepEvent& event) const {
  Progress next = progress_;
  if (!event.skipped) {
    next.learned = next.learned || (options_.schedule.at(next.updates) > 0 && event.gradient_norm > 0);
    ++next.updates;
    if (options_.ema_decay > 0) ++next.averaged_updates;
  }
  next.step = event.step;
  const bool hopeless = event.skipped && (!std::isfinite(event.loss) || next.scaler.factor() <= 1);
  next.hopeless_steps = hopeless ? next.hopeless_steps + 1 : 0;
  next.skipped_steps = event.skipped ? next.skipped_steps + 1 : 0;
  if (!std::isfinite(event.loss)) ++next.lost_steps;
  next.scaler.update(event.skipped);
  return next;
}

void Stepper::release_graphs() {
  if (replayed_) replayed_->release();
}

void Stepper::forget_graphs() {
  replayed_.reset();
  replays_ = options_.replays;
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
  write_checkpoint(path, {progress_, stream_of(trainables_.all()), optimizer_.state(),
                          stream_of(average_.all()), run, milestones, stream_of(task_.reference())});
}

void Stepper::restore(const Checkpoint& checkpoint) {
  copy_values(checkpoint.trainables, trainables_.all());
  optimizer_.restore(checkpoint.optimizer);
  // An average that is switched on now starts from the live values.
  if (!average_.values().empty())
    copy_values(checkpoint.ema.empty() ? checkpoint.trainables : checkpoint.ema, average_.all());
  progress_ = checkpoint.progress;
  if (options_.ema_decay == 0) progress_.averaged_updates = 0;
  progress_.scaler.enabled = options_.scaler.enabled;
  progress_.scaler.growth_interval = options_.scaler.growth_interval;
}

}  // namespace halftune
