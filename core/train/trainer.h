#pragma once

#include <optional>

#include "run/output_folder.h"
#include "train/run_plan.h"
#include "train/stepper.h"

namespace halftune {

struct TrainerOptions {
  std::int64_t steps = 0;
  std::optional<std::int64_t> stop_after;
  std::int64_t checkpoint_every = 0;  // 0: only on stopping and at the end
  std::int64_t preview_every = 0;     // 0: only on command
  StepOptions step;
  RunPlan plan;
  OutputFolder output;
  nlohmann::json run;  // goes into each checkpoint
  std::string model_fingerprint;
  std::string data_fingerprint;
};

// The one training loop, for any prepared task: steps, commands, checkpoints and previews.
class Trainer {
 public:
  Trainer(Task& task, TrainerOptions options, Channel& channel);

  void resume(const Checkpoint& checkpoint);
  FinishedEvent run();

 private:
  std::int64_t step() const { return stepper_.progress().step; }
  bool due(std::int64_t every) const { return every > 0 && step() % every == 0; }
  bool should_stop() const;

  void take_step(bool first);
  void obey_commands();
  void fail_if_hopeless_for(std::int64_t steps) const;
  void save();
  void try_to_save();
  void save_before_ending();
  void try_to_preview();
  FinishedEvent stop();
  FinishedEvent complete();

  Task& task_;
  TrainerOptions options_;
  Channel& channel_;
  Stepper stepper_;
  std::int64_t saved_step_ = 0;
};

}  // namespace halftune
