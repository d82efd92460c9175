#include "engine/training_run.h"

#include <ATen/ATen.h>

#include "device/device.h"
#include "engine/group_agreement.h"
#include "engine/resuming.h"
#include "engine/run_options.h"
#include "project/model_defaults.h"
#include "tasks/forecast/forecast.h"
#include "tasks/module_choice.h"
#include "train/rescue.h"
#include "train/trainer.h"

namespace halftune {
namespace {

// They are damaged, and pruning must not take them for ones to fall back on.
void set_aside_checkpoints_after(const OutputFolder& output, std::int64_t step) {
  for (const std::int64_t later : output.checkpoint_steps()) {
    std::error_code ignored;
    if (later > step) fs::rename(output.checkpoint(later), output.checkpoint(later) += ".damaged", ignored);
  }
}

}  // namespace

FinishedEvent train_job(OpenRun run, const TrainRequest& request, ProcessGroup& group, Channel& channel) {
  const Job& job = *run.job;
  std::optional<Checkpoint>& checkpoint = run.checkpoint;
  for (const std::string& warning : job.warnings()) channel.warn(warning);

  const OutputFolder output = output_folder(job.settings, job.medium);
  if (checkpoint) require_resumable(job, *checkpoint);
  const Adapter shapes = run.adapter(at::kMeta);
  RunRecord record{job.settings, job.medium, job.fingerprints(), {{0, job.plan(shapes, request.place)}}};
  record.id = new_run_id();
  record.project = project_place(request.project);
  std::optional<ExportRecipe> earlier_recipe;
  std::string earlier_folder;
  if (checkpoint) {
    const std::int64_t step = checkpoint->progress.step;
    const auto fits = [&](const RunPlan& stored) {
      const MemoryReport kept = memory_report(job, stored, shapes, request.place);
      return kept.problem.empty() &&
             (kept.previews_fit || !memory_report(job, record.plan(), shapes, request.place).previews_fit);
    };
    record = continued(record, *checkpoint, fits, channel);
    const RunRecord earlier = record_from(checkpoint->run);
    earlier_recipe = earlier.task;
    earlier_folder = earlier.settings.output.dir;
    if (group.leads()) set_aside_checkpoints_after({run.lock->anchor(), output.name}, step);
    channel.resumed_at(step);
  }
  require_same_run(record, shapes.tensors(), group);
  MemoryReport memory = memory_report(job, record.plan(), shapes, request.place, checkpoint.has_value());
  require_fit(memory);
  for (const std::string& warning : memory.warnings) channel.warn(warning);
  if (const std::int64_t batches = job.settings.train.batches_per_step(); batches < group.size()) {
    channel.warn(concat("Only ", batches, " of the ", group.size(),
                        " processes can be sure of a batch in each step."));
  }
  RunPlan plan = record.plan();
  for (const RescueEvent& rescue : checkpoint ? checkpoint->milestones.rescues : std::vector<RescueEvent>()) {
    plan.precision = with_fp32(plan.precision, rescue.moved);
  }
  use_threads(plan.threads);

  const Adapter adapter = run.adapter(plan.device);
  ExportRecipe recipe = job.recipe(plan, adapter);
  if (const char* key = "ss_training_started_at"; earlier_recipe && recipe.metadata.contains(key)) {
    recipe.metadata[key] = earlier_recipe->metadata[key];
  }
  record.task = recipe;
  if (!checkpoint && group.leads()) {
    for (const std::string& warning : idle_rank_warnings(job.settings, adapter)) channel.warn(warning);
    if (const auto warning = disk_warning(disk_need(job, plan, adapter), output.folder))
      channel.warn(*warning);
  }

  const RecoveryOptions recovery = recovery_options(job, shapes, plan.device, record);
  const TrainingBytes held =
      training_bytes(shapes.tensors(), job.settings.train.optimizer, job.settings.train.ema_decay > 0);
  const std::int64_t state_bytes =
      held.optimizer / group.size() + (group.leads() ? held.average : 0) + scalars_bytes(held.tensors / 2);
  const std::unique_ptr<Task> task =
      prepared_task([&](const RunPlan& tried) { return job.task(tried, adapter, recipe); }, state_bytes, plan,
                    recovery, group, channel);
  if (plan.memory != record.plan().memory) {
    recovery.record(checkpoint ? checkpoint->progress.step : 0, plan.memory);
    memory = memory_report(job, plan, shapes, request.place);
  }
  TrainerOptions options = trainer_options(job, record, plan, adapter);
  options.run_id = record.id;
  options.earlier_folder = earlier_folder;
  options.model_defaults = model_defaults_text(job.settings);
  options.saving.lock = run.lock.get();
  options.stop_after = request.stop_after;
  options.step.replays = memory.replays;
  options.memory_plan = memory.plan;
  options.forecast_bytes = memory.peak;
  if (!memory.previews_fit) options.preview_every = 0;
  options.recovery = recovery;
  if (memory.scores_previews && group.leads()) task->start_scoring(channel);
  Trainer trainer(*task, options, channel, group);
  if (checkpoint) trainer.resume(*std::exchange(checkpoint, std::nullopt));
  return trainer.run();
}

}  // namespace halftune
