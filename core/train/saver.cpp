#include "train/saver.h"

#include "train/pruning.h"

namespace halftune {

void Saver::note_restored() {
  saved_step_ = step();
  exported_step_ = milestones_.interim_steps.contains(step()) ? -1 : step();
}

// The export comes first, so that every lasting checkpoint has one.
void Saver::write(bool interim) {
  if (step() == 0 || (interim ? saved_step_ : exported_step_) == step()) return;
  last_attempt_ = std::chrono::steady_clock::now();
  CheckpointEvent event{step(), options_.output.checkpoint(step()), "", interim};
  std::string export_failure;
  if (interim) {
    milestones_.interim_steps.insert(step());
  } else {
    milestones_.interim_steps.erase(step());
    try {
      task_.export_to(options_.output.step_export(step()), step());
      event.exported = options_.output.step_export(step());
    } catch (const std::runtime_error& error) {
      export_failure = error.what();
    }
  }
  stepper_.save(event.path, options_.run, milestones_);
  note_restored();
  prune_checkpoints(options_.output, step(), options_.keep, milestones_);
  if (!export_failure.empty()) channel_.warn(export_failure);
  channel_.report(event);
}

void Saver::try_to_write(bool interim) {
  try {
    write(interim);
  } catch (const RunError& error) {
    channel_.warn(concat("Step ", step(), " was not saved. ", error.what()));
  }
}

void Saver::save_by_the_clock(std::chrono::duration<double> ahead) {
  if (std::chrono::steady_clock::now() - last_attempt_ + ahead >= options_.longest_unsaved)
    try_to_write(/*interim=*/true);
}

void Saver::save_before_ending() {
  while (true) {
    try {
      return write(/*interim=*/false);
    } catch (const RunError& error) {
      if (!channel_.holds_unsaved_runs()) throw;
      channel_.take_commands();
      channel_.report(PauseEvent{.paused = true, .problem = error.what()});
    }
    while (channel_.holds_unsaved_runs() && channel_.take_commands(std::chrono::milliseconds(200)).empty())
      continue;
  }
}

}  // namespace halftune
