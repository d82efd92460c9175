#pragma once

#include <optional>

#include "train/recovery.h"
#include "train/saver.h"
#include "train/source_ledger.h"
#include "train/stepper.h"

namespace halftune {

struct TrainerOptions {
  std::int64_t steps = 0;
  std::optional<std::int64_t> stop_after;
  std::int64_t checkpoint_every = 0;  // 0: only by the clock, on stopping and at the end
  std::int64_t validation_every = 0;  // 0: only at the start and the end
  std::int64_t preview_every = 0;     // 0: only on command
  StepOptions step;
  RunPlan plan;  // under which the task is loaded
  SaveOptions saving;
  std::string model_fingerprint;
  std::string data_fingerprint;
  std::string run_id;  // see StartedEvent for these three
  std::string earlier_folder;
  std::string model_defaults;
  std::int64_t first_processes = 1;
  bool previews_average = true;
  std::string memory_plan;  // see StartedEvent for these two
  std::int64_t forecast_bytes = 0;
  RecoveryOptions recovery;
  std::int64_t steps_per_epoch = 0;
};

// The one training loop, for any prepared task: steps, commands, rescues, recovery from a lack of memory,
// validation, checkpoints and previews. In a team, only the first process runs it.
class Trainer {
 public:
  Trainer(Task& task, TrainerOptions options, Channel& channel, ProcessGroup& group = ProcessGroup::alone());

  void resume(const Checkpoint& checkpoint);
  FinishedEvent run();

 private:
  using Seconds = std::chrono::duration<double>;

  std::int64_t step() const { return stepper_.progress().step; }
  bool at_end() const { return step() == options_.steps; }
  bool due(std::int64_t every) const { return at_end() || (every > 0 ? step() % every : step()) == 0; }
  bool should_stop() const;
  const NamedTensors& result() const { return stepper_.values(options_.saving.exports_average); }

  // Does the work again under ever thriftier plans until it fits, or else throws OutOfMemory. The work is
  // told when its try is the last.
  void insist(const std::string& activity, Wanted wanted, const std::function<void(bool)>& work);
  // Returns whether there was a thriftier plan, and it could ease that shortage.
  bool save_memory(const std::string& activity, Shortage shortage, Wanted wanted);
  void note_plan(const std::string& activity, const MemoryPlan& before);

  StepsAhead steps_ahead() const;
  void prepare_steps();
  void take_step();
  void try_step();
  // The Persistence of an update.
  void see_through(const std::function<void()>& stage);
  bool make_room_in_update(Shortage shortage);
  bool inspects(std::int64_t number) const;
  // Whether nothing but the step after it will follow the next.
  bool nothing_comes_between();
  void obey_commands();
  bool needs_rescue() const;
  // Returns whether the run went back.
  bool rescue();
  void fail_if_hopeless_for(std::int64_t steps) const;
  // Returns whether this is a new best step.
  bool validate_if_due();
  bool lacks_previews() const;
  void preview_if_due();
  void try_to_preview();
  void note_score();
  void update_suggestion();
  void report_source_losses();
  // Work beside the training, whose failure is a warning. Returns how long it took.
  Seconds try_to(const char* what, const std::function<void()>& work);
  std::optional<TrialLosses> try_out_result();
  FinishedEvent finished(Outcome status, const fs::path& exported);
  FinishedEvent stop();
  FinishedEvent complete();

  Task& task_;
  TrainerOptions options_;
  Channel& channel_;
  ProcessGroup& group_;
  LivePlan plan_;
  Stepper stepper_;
  Milestones milestones_;
  RunFolder folder_;
  Pauses pauses_;
  Saver saver_;
  SourceLedger ledger_;
  Suggestion suggestion_;
  bool blocks_reported_ = false;
  bool can_inspect_ = true;
  Seconds step_time_{};
  Seconds preview_time_{};
  Seconds validation_time_{};
};

// The life of every process but the first. It ends with the team, by ProcessGroupEnded. `prepare_steps` is
// the task's.
[[noreturn]] void follow_orders(ProcessGroup& group, Stepper& stepper, LivePlan& plan, Channel& channel,
                                const std::function<void()>& prepare_steps);

}  // namespace halftune
