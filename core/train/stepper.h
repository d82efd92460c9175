#pragma once

#include "train/checkpoint.h"
#include "train/inspection.h"
#include "train/moving_average.h"
#include "train/optimizer.h"
#include "train/schedule.h"
#include "train/source_ledger.h"
#include "train/task.h"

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
};

// The arithmetic of training: accumulate, unscale, clip, update. Holds all state that a step changes.
class Stepper {
 public:
  Stepper(Task& task, const StepOptions& options);

  // If it throws InputError, it has changed nothing.
  StepEvent step(Channel& channel, const StepWatchers& watchers = {});

  // Goes back to just after the last applied update, with the first loss scale.
  void forget_skipped_steps();

  const Trainables& trainables() const { return trainables_; }
  // Their moving average, if that is wanted and one is kept. Otherwise the trainables themselves.
  const NamedTensors& values(bool averaged) const {
    return averaged && !average_.values().empty() ? average_.values() : trainables_.tensors();
  }
  const Progress& progress() const { return progress_; }
  void save(const fs::path& path, const nlohmann::json& run, const Milestones& milestones = {}) const;
  void restore(const Checkpoint& checkpoint);

 private:
  std::vector<PartLoss> accumulate_gradients(Channel& channel, Inspection* inspection);

  Task& task_;
  StepOptions options_;
  Trainables trainables_;
  std::unique_ptr<Optimizer> optimizer_;
  MovingAverage average_;
  Progress progress_;
};

}  // namespace halftune
