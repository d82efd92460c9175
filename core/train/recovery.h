#pragma once

#include "device/out_of_memory.h"
#include "train/process_group.h"
#include "train/task.h"

namespace halftune {

// What a run can do when memory runs out. By default, nothing.
struct RecoveryOptions {
  // The next plan that takes less. Unset if the settings allow none.
  std::function<std::optional<MemoryPlan>(const RunPlan&)> thriftier = [](const RunPlan&) {
    return std::nullopt;
  };
  // The run's record for later checkpoints, given that the plan applies after that step.
  std::function<nlohmann::json(std::int64_t, const MemoryPlan&)> record;
  std::string remedies;  // what the user can do when no plan is left
};

// Recomputing helps only a step that keeps what its blocks computed. All other work needs the weights' room.
enum class Wanted { any_room, room_of_weights };

// The error for when no plan could ease that shortage.
OutOfMemory no_plan_left(Shortage shortage, const std::string& activity, const RecoveryOptions& options);

// What the second plan does that the first does not, as a sentence.
std::string change_in_words(const MemoryPlan& before, const MemoryPlan& after);

// Keeps a task loaded under a plan that changes in mid-run. Loading waits for the next work that needs the
// task, so that running out of memory there is met like any other shortage.
class LivePlan {
 public:
  // The task is loaded under that plan.
  LivePlan(Task& task, RunPlan plan, const RecoveryOptions& options)
      : task_(task), plan_(std::move(plan)), options_(options) {}

  const RunPlan& get() const { return plan_; }

  // Returns whether there was a thriftier plan, and it could ease that shortage.
  bool save_memory(Shortage shortage, Wanted wanted);
  void move_to_fp32(const std::vector<std::string>& modules);
  // Loads the task so, until the next load().
  void try_in_fp32(const std::vector<std::string>& modules);
  void note_preview(const PreviewPlan& preview) { plan_.memory.preview = preview; }
  // For work that loads the task in its own way.
  void set_must_reload(bool must) { must_reload_ = must; }

  // Call before using the task's models.
  void load();

 private:
  Task& task_;
  RunPlan plan_;
  const RecoveryOptions& options_;
  bool memory_changed_ = false;
  bool must_reload_ = false;
};

using TaskMaker = std::function<std::unique_ptr<Task>(const RunPlan&)>;

// Makes and prepares a task, leaving `spare_bytes` free beside it. Until that fits in every process, `plan`
// moves to thriftier ones.
std::unique_ptr<Task> prepared_task(const TaskMaker& make, std::int64_t spare_bytes, RunPlan& plan,
                                    const RecoveryOptions& options, ProcessGroup& group, Channel& channel);

}  // namespace halftune
