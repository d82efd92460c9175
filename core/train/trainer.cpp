#include "train/trainer.h"

#include <torch/version.h>

#include "nn/device.h"
#include "train/module_states.h"

namespace halftune {
namespace {

// One such step may be an unlucky example; a streak means that the adapter is broken.
constexpr std::int64_t most_hopeless_steps = 20;
constexpr std::int64_t most_hopeless_last_steps = 3;
constexpr std::int64_t inspections_per_run = 150;
constexpr const char* overflow_remedy =
    "Set precision.base to \"bf16\" or \"fp32\", or lower train.learning_rate.";

}  // namespace

Trainer::Trainer(Task& task, TrainerOptions options, Channel& channel)
    : task_(task), options_(std::move(options)), channel_(channel), stepper_(task, options_.step) {}

void Trainer::resume(const Checkpoint& checkpoint) {
  stepper_.restore(checkpoint);
  saved_step_ = step();
}

FinishedEvent Trainer::run() {
  const RunPlan& plan = options_.plan;
  channel_.report(StartedEvent{step(), options_.steps, plan.device.str(), plan.threads, plan.recompute,
                               module_states(task_, plan.precision), layer_names(stepper_.trainables()),
                               options_.model_fingerprint, options_.data_fingerprint, TORCH_VERSION});
  if (step() == 0 && options_.preview_every > 0) try_to_preview();

  for (bool first = true; step() < options_.steps; first = false) {
    obey_commands();
    if (should_stop()) return stop();
    take_step(first);
    fail_if_hopeless_for(most_hopeless_steps);

    const bool last = step() == options_.steps;
    if (due(options_.checkpoint_every) || last) try_to_save();
    if (due(options_.preview_every) || (last && options_.preview_every > 0)) try_to_preview();
  }
  return complete();
}

void Trainer::take_step(bool first) {
  std::optional<Inspection> inspection;
  StepWatchers watchers;
  if (step() % ((options_.steps - 1) / inspections_per_run + 1) == 0) {
    watchers.inspection = &inspection.emplace(stepper_.trainables());
  }
  if (first) {
    watchers.on_gradients = [&] {
      channel_.report(BlocksEvent{block_states(task_, options_.plan.precision)});
    };
  }
  channel_.report(stepper_.step(channel_, watchers));
  if (inspection) channel_.report(inspection->finish(step()));
}

bool Trainer::should_stop() const {
  return channel_.stopping() || (options_.stop_after && step() >= *options_.stop_after);
}

void Trainer::obey_commands() {
  bool paused = false;
  do {
    for (const Command command : channel_.take_commands(std::chrono::seconds(paused ? 1 : 0))) {
      if (command == Command::save) try_to_save();
      if (command == Command::preview) try_to_preview();
      if (command == (paused ? Command::resume : Command::pause)) {
        paused = !paused;
        channel_.report(PauseEvent{paused});
      }
    }
  } while (paused && !channel_.stopping());
}

void Trainer::fail_if_hopeless_for(std::int64_t steps) const {
  const std::int64_t streak = stepper_.progress().hopeless_steps;
  if (streak < steps) return;
  throw RunError("The loss or its gradients have not been finite since step ", step() - streak + 1, ". ",
                 overflow_remedy, " An adapter saved well before that step may still be usable.");
}

// The export comes first, so that every checkpoint has one.
void Trainer::save() {
  if (saved_step_ == step()) return;
  const fs::path exported = options_.output.step_export(step());
  const fs::path checkpoint = options_.output.checkpoint(step());
  std::string export_failure;
  try {
    task_.export_to(exported, step());
  } catch (const std::runtime_error& error) {
    export_failure = error.what();
  }
  stepper_.save(checkpoint, options_.run);
  saved_step_ = step();
  if (!export_failure.empty()) channel_.warn(export_failure);
  channel_.report(CheckpointEvent{step(), checkpoint, export_failure.empty() ? exported : fs::path()});
}

void Trainer::try_to_save() {
  try {
    save();
  } catch (const RunError& error) {
    channel_.warn(concat("Step ", step(), " was not saved. ", error.what()));
  }
}

void Trainer::save_before_ending() {
  while (true) {
    try {
      return save();
    } catch (const RunError& error) {
      if (!channel_.holds_unsaved_runs()) throw;
      channel_.take_commands();
      channel_.report(PauseEvent{.paused = true, .problem = error.what()});
    }
    while (channel_.holds_unsaved_runs() && channel_.take_commands(std::chrono::milliseconds(200)).empty())
      continue;
  }
}

void Trainer::try_to_preview() {
  if (channel_.stopping()) return;
  try {
    with_plain_errors([&] { task_.preview(step(), channel_); });
  } catch (const Interrupted&) {
    return;
  } catch (const std::runtime_error& error) {
    channel_.warn(concat("The preview of step ", step(), " was skipped. ", error.what()));
  }
  release_spare_memory(options_.plan.device);
}

FinishedEvent Trainer::stop() {
  save_before_ending();
  const fs::path exported = options_.output.step_export(step());
  return {
      .status = Outcome::stopped, .step = step(), .exported = fs::exists(exported) ? exported : fs::path()};
}

FinishedEvent Trainer::complete() {
  fail_if_hopeless_for(most_hopeless_last_steps);
  if (stepper_.progress().updates == 0) {
    throw RunError("Every step overflowed and was skipped, so nothing was learned. Train for more steps. ",
                   "If the loss itself was not finite: ", overflow_remedy);
  }
  if (channel_.holds_unsaved_runs()) save_before_ending();
  task_.export_to(options_.output.final_export(), step());
  return {.status = Outcome::completed, .step = step(), .exported = options_.output.final_export()};
}

}  // namespace halftune
