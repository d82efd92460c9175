#pragma once

#include "train/checkpoint.h"
#include "train/inspection.h"
#include "train/schedule.h"
#include "train/sharded_optimizer.h"
#include "train/source_ledger.h"
#include "train/task.h"
#include "train/trainables.h"

namespace halftune {

struct StepOptions {
  RateSchedule schedule;
  OptimizerOptions optimizer;
  double clip_norm = 0;  // 0: no clipping
  LossScaler scaler;     // as it starts
  double ema_decay = 0;  // 0: no average
};

// What watches a step from inside. Each may be absent.
struct StepWatchers {
  Inspection* inspection = nullptr;
  std::function<void()> on_gradients;  // while the trainables hold them
  SourceLedger* ledger = nullptr;
  std::function<void()> before_parts;  // a failure in it is a part's, and so is shared with the team
  Persistence persist = try_once;
};

// The arithmetic of training: accumulate, unscale, clip, update. Holds all state that a step changes.
// In a team, each process has one, and what the first's is told to do it orders of the others.
class Stepper {
 public:
  Stepper(Task& task, const StepOptions& options, ProcessGroup& group = ProcessGroup::alone());

  // If it throws InputError or OutOfMemory, it has changed nothing.
  StepEvent step(Channel& channel, const StepWatchers& watchers = {});

  // Goes back to just after the last applied update, with the first loss scale.
  void forget_skipped_steps();

  const Trainables& trainables() const { return trainables_; }
  // Their moving average, if that is wanted and one is kept. Otherwise the trainables themselves.
  const NamedTensors& values(bool averaged) const {
    return averaged && !average_.values().empty() ? average_.values() : trainables_.tensors();
  }
  const ShardedOptimizer& optimizer() const { return optimizer_; }
  const Progress& progress() const { return progress_; }
  void save(const fs::path& path, const nlohmann::json& run, const Milestones& milestones = {}) const;
  void restore(const Checkpoint& checkpoint);

 private:
  std::vector<PartLoss> accumulate_gradients(Channel& channel, const StepWatchers& watchers);
  // Unscales and clips the gradients, and tells what the step will be. It changes nothing else.
  StepEvent measure(const std::vector<PartLoss>& parts, const StepWatchers& watchers,
                    const Persistence& persist);
  void update(StepEvent& event, const Persistence& persist);

  Task& task_;
  ProcessGroup& group_;
  StepOptions options_;
  Trainables trainables_;
  ShardedOptimizer optimizer_;
  MovingAverage average_;
  Progress progress_;
};

}  // namespace halftune
