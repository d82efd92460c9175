#pragma once

#include "train/checkpoint.h"
#include "train/inspection.h"
#include "train/queued_update.h"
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
  bool replays = true;   // where the fast path is on
};

// What watches a step from inside. Each may be absent.
struct StepWatchers {
  std::function<bool(std::int64_t step)> inspects;
  std::function<void()> on_gradients;  // while the trainables hold them
  SourceLedger* ledger = nullptr;
  std::function<void()> before_parts;  // a failure in it is a part's, and so is shared with the team
  Persistence persist = try_once;
  // The caller will take the next step too, before it looks at what a step changes. That may then be queued
  // before this one's metrics are read, so that the GPU never idles.
  bool runs_ahead = false;
};

// The arithmetic of training: accumulate, unscale, clip, update. Holds all state that a step changes.
// In a team, each process has one, and what the first's is told to do it orders of the others.
class Stepper {
 public:
  Stepper(Task& task, const StepOptions& options, ProcessGroup& group = ProcessGroup::alone());

  // If it throws InputError or OutOfMemory, it has changed nothing.
  StepEvent step(Channel& channel, const StepWatchers& watchers = {});

  // Of the latest step, if it was inspected and there was room to measure it.
  std::optional<InspectionEvent> take_inspection() { return std::exchange(inspected_, std::nullopt); }

  // Whether the next step is on the device already. Until step() has ended it, nothing else may be called.
  bool is_ahead() const { return ahead_ != nullptr; }

  // Call before eager work, which cannot use the memory of graphs.
  void release_graphs();
  // Call before the task's models or their plan change.
  void forget_graphs();

  // Goes back to just after the last applied update, with the first loss scale.
  void forget_skipped_steps();

  const Trainables& trainables() const { return trainables_; }
  // Their moving average, if that is wanted and one is kept. Otherwise the trainables themselves.
  const NamedTensors& values(bool averaged) const {
    return averaged && !average_.values().empty() ? average_.all() : trainables_.all();
  }
  const ShardedOptimizer& optimizer() const { return optimizer_; }
  const Progress& progress() const { return progress_; }
  void save(const fs::path& path, const nlohmann::json& run, const Milestones& milestones = {}) const;
  void restore(const Checkpoint& checkpoint);

 private:
  struct Flight {
    std::int64_t step = 0;
    UpdateChoice numbers;
    at::Tensor loss_scale;
    std::unique_ptr<Inspection> inspection;
    std::vector<PartLoss> parts;
    std::optional<Readback> figures;  // set if the device makes the update
    StepEvent event;                  // otherwise
  };

  std::unique_ptr<Flight> new_flight(std::int64_t step, const UpdateChoice& numbers,
                                     const StepWatchers& watchers) const;
  UpdateNumbers numbers_after(const Progress& progress) const;
  PartInputs inputs_of(PartRequest request, Channel& channel);
  PartLoss run_eagerly(const PartRequest& request, const PartInputs& inputs, const Flight& flight);
  // This process's parts of that step. Unset if it is ahead, and would have to wait.
  std::optional<std::vector<PartLoss>> run_parts(const Flight& flight, Channel& channel);
  // An update cannot be taken back, so its room is proved first.
  void require_room_for_update(const Flight& flight) const;
  std::vector<PartLoss> accumulate_gradients(const Flight& flight, Channel& channel,
                                             const StepWatchers& watchers);
  std::unique_ptr<Flight> begin_step(Channel& channel, const StepWatchers& watchers);
  // Null if it cannot be done without the host, or fails. The step is then begun in its turn.
  std::unique_ptr<Flight> begin_ahead(Channel& channel, const StepWatchers& watchers);
  // Returns false if the gradients are for the plain update.
  bool queue_update(Flight& flight);
  void end_update(Flight& flight) const;
  // Unscales and clips the gradients, and tells what the step will be. It changes nothing else.
  StepEvent measure(Flight& flight, const Persistence& persist);
  // The squared norm of the gradients and whether they overflowed, over all processes.
  at::Tensor sums_over_shards(const at::Tensor& overflowed, const Persistence& persist);
  StepEvent event_of(const at::Tensor& figures, const std::vector<PartLoss>& parts) const;
  Progress progress_after(const StepEvent& event) const;

  Task& task_;
  ProcessGroup& group_;
  StepOptions options_;
  Trainables trainables_;
  Trainables replicated_ = trainables_.replicated();
  ShardedOptimizer optimizer_;
  MovingAverage average_;
  Progress progress_;
  QueuedUpdate queued_update_{trainables_, optimizer_, average_, options_.clip_norm};
  std::unique_ptr<ReplayedParts> replayed_;
  bool replays_ = options_.replays;  // under the present plan
  std::unique_ptr<Flight> ahead_;
  std::chrono::steady_clock::time_point last_end_;
  std::optional<InspectionEvent> inspected_;
};

}  // namespace halftune
