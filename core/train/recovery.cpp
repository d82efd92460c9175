#include "train/recovery.h"

#include "device/device.h"
#include "train/rescue.h"

namespace halftune {
namespace {

std::string blocks_are(const BlockSet& blocks) {
  if (blocks == BlockSet::all()) return "every block is";
  return concat(blocks.paths().size(), blocks.paths().size() == 1 ? " block is" : " blocks are");
}

// The plan to go on under after that shortage. Unset if none could ease it.
std::optional<MemoryPlan> plan_after(Shortage shortage, Wanted wanted, RunPlan plan,
                                     const RecoveryOptions& options) {
  // The plans spare a GPU, and at the host's cost.
  if (shortage == Shortage::host && !plan.device.is_cpu()) return std::nullopt;
  while (std::optional<MemoryPlan> next = options.thriftier(plan)) {
    // Previews have a ladder of their own.
    next->preview = plan.memory.preview;
    if (next == plan.memory) break;
    if (wanted == Wanted::any_room || next->offloaded != plan.memory.offloaded) return next;
    plan.memory = *next;
  }
  return std::nullopt;
}

// That of the first process that had one.
std::optional<Shortage> shortage_in_group(ProcessGroup& group, std::optional<Shortage> own) {
  for (const nlohmann::json& heard : group.exchange(own ? nlohmann::json(*own) : nlohmann::json())) {
    if (!heard.is_null()) return heard.get<Shortage>();
  }
  return std::nullopt;
}

}  // namespace

OutOfMemory no_plan_left(Shortage shortage, const std::string& activity, const RecoveryOptions& options) {
  return OutOfMemory(shortage, "These settings leave no thriftier plan for ", activity, ". ",
                     options.remedies);
}

std::string change_in_words(const MemoryPlan& before, const MemoryPlan& after) {
  std::vector<std::string> changes;
  if (after.recomputed != before.recomputed)
    changes.push_back(blocks_are(after.recomputed) + " recomputed (gradient checkpointing)");
  if (after.offloaded != before.offloaded) {
    changes.push_back(blocks_are(after.offloaded) + " kept in the computer's memory");
  }
  if (after.preview.prompts_apart != before.preview.prompts_apart) {
    changes.emplace_back("previews take the prompt and the negative prompt one at a time");
  }
  if (after.preview.tile_side != before.preview.tile_side) {
    changes.push_back(
        concat("previews are decoded in tiles of ", after.preview.tile_side, " latents a side"));
  }
  return concat("From now on, ", join(changes, ", and "), ".");
}

bool LivePlan::save_memory(Shortage shortage, Wanted wanted) {
  const std::optional<MemoryPlan> next = plan_after(shortage, wanted, plan_, options_);
  if (!next) return false;
  plan_.memory = *next;
  memory_changed_ = true;
  return true;
}

void LivePlan::move_to_fp32(const std::vector<std::string>& modules) {
  plan_.precision = with_fp32(plan_.precision, modules);
  must_reload_ = true;
}

void LivePlan::try_in_fp32(const std::vector<std::string>& modules) {
  must_reload_ = true;
  task_.reload(with_fp32(plan_.precision, modules));
}

void LivePlan::load() {
  if (!memory_changed_ && !must_reload_) return;
  // Either call may fail with the models half loaded.
  const bool reloads = std::exchange(must_reload_, true);
  if (memory_changed_) task_.use_memory_plan(plan_.memory);
  memory_changed_ = false;
  if (reloads) task_.reload(plan_.precision);
  must_reload_ = false;
  release_spare_memory(plan_.device);
}

std::unique_ptr<Task> prepared_task(const TaskMaker& make, std::int64_t spare_bytes, RunPlan& plan,
                                    const RecoveryOptions& options, ProcessGroup& group, Channel& channel) {
  const std::string activity = "loading the model";
  while (true) {
    std::unique_ptr<Task> task;
    const std::optional<Shortage> shortage = shortage_in_group(group, attempt(plan.device, [&] {
                                                                 std::unique_ptr<Task> made = make(plan);
                                                                 made->prepare(channel);
                                                                 require_room(plan.device, {spare_bytes});
                                                                 task = std::move(made);
                                                               }));
    if (!shortage) return task;
    const std::optional<MemoryPlan> next = plan_after(*shortage, Wanted::room_of_weights, plan, options);
    if (!next) throw no_plan_left(*shortage, activity, options);
    // Before the start, the history keeps only warnings.
    channel.warn(MemoryPlanEvent{0, activity, change_in_words(plan.memory, *next)}.in_words());
    plan.memory = *next;
  }
}

}  // namespace halftune
