#pragma once

#include "train/adamw.h"
#include "train/checkpoint.h"
#include "train/inspection.h"
#include "train/schedule.h"
#include "train/task.h"

namespace halftune {

struct StepOptions {
  RateSchedule schedule;
  double weight_decay = 0;
  double clip_norm = 0;  // 0: no clipping
  LossScaler scaler;     // as it starts
};

// What watches a step from inside. Either may be absent.
struct StepWatchers {
  Inspection* inspection = nullptr;
  std::function<void()> on_gradients;  // while the trainables hold them
};

// The arithmetic of training: accumulate, unscale, clip, update. Holds all state that a step changes.
class Stepper {
 public:
  Stepper(Task& task, const StepOptions& options);

  StepEvent step(Channel& channel, const StepWatchers& watchers = {});

  const Trainables& trainables() const { return trainables_; }
  const Progress& progress() const { return progress_; }
  void save(const fs::path& path, const nlohmann::json& run) const;
  void restore(const Checkpoint& checkpoint);

 private:
  std::vector<PartLoss> accumulate_gradients(Channel& channel, Inspection* inspection);

  Task& task_;
  StepOptions options_;
  Trainables trainables_;
  AdamW optimizer_;
  Progress progress_;
};

}  // namespace halftune
