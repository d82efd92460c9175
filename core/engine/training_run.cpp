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
#include "train/sharding_group.h"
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

// If one process must shard, all do. A run that goes on with the same processes stays sharded, since its sums
// would otherwise change their order.
RunPlan agreed_plan(const OpenRun& run, const Adapter& shapes, const RankInfo& place, ProcessGroup& group) {
  const Job& job = *run.job;
  const RunPlan own = job.plan(shapes, place);
  bool shards = own.sharded;
  if (run.checkpoint && job.settings.train.shard == Switch::automatic &&
      job.settings.train.offload != Switch::on) {
    const RunPlan stored = record_from(run.checkpoint->run).plan();
    shards = shards || (stored.sharded && stored.processes == place.size);
  }
  shards = std::ranges::count(group.exchange(shards), nlohmann::json(true)) > 0;
  return shards == own.sharded ? own : job.plan(shapes, place, shards);
}

// No process ever holds all of a sharded model.
Adapter starting_adapter(const OpenRun& run, const Adapter& shapes, const RunPlan& plan,
                         ShareExchange* exchange) {
  const Job& job = *run.job;
  if (exchange == nullptr || job.settings.task != TaskKind::full) return run.adapter(plan.device);
  std::vector<std::string> blocks;
  for (const PassOutline::Block& block : training_costs(job, job.settings, plan, shapes).step.blocks)
    blocks.push_back(block.path);
  Adapter adapter(plan.device);
  adapter.shard(shard_tuned(shapes.tuned(), blocks, *exchange, plan.device));
  tune_stored(adapter, run.checkpoint ? run.checkpoint->trainables : job.tuned_tensors(),
              job.settings.model.path);
  return adapter;
}

}  // namespace

FinishedEvent train_job(OpenRun run, const TrainRequest& request, ProcessGroup& processes, Channel& channel) {
  const Job& job = *run.job;
  std::optional<Checkpoint>& checkpoint = run.checkpoint;
  for (const std::string& warning : job.warnings()) channel.warn(warning);

  const OutputFolder output = output_folder(job.settings, job.medium);
  if (checkpoint) require_resumable(job, *checkpoint);
  const Adapter shapes = run.adapter(at::kMeta);
  RunRecord record{job.settings,
                   job.medium,
                   job.fingerprints(),
                   {{0, agreed_plan(run, shapes, request.place, processes)}}};
  std::optional<ShardingGroup> sharding;
  if (record.plan().sharded) sharding.emplace(processes, record.plan().device);
  ProcessGroup& group = sharding ? *sharding : processes;
  if (job.settings.train.shard == Switch::on && !sharding)
    channel.warn("train.shard is on, but has no effect on one process. Add --processes, or remove it.");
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
                        " processes can be sure of a batch in each step. To use them all, begin a run with a "
                        "higher train.accumulation."));
  }
  RunPlan plan = record.plan();
  for (const RescueEvent& rescue : checkpoint ? checkpoint->milestones.rescues : std::vector<RescueEvent>()) {
    plan.precision = with_fp32(plan.precision, rescue.moved);
  }
  use_threads(plan.threads);

  const Adapter adapter = starting_adapter(run, shapes, plan, sharding ? &*sharding : nullptr);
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
  const std::int64_t average_bytes = held.average > 0 && (group.leads() || adapter.is_sharded())
                                         ? total_bytes(own_values(adapter.tensors()))
                                         : 0;
  const std::int64_t state_bytes =
      held.optimizer / group.size() + average_bytes + scalars_bytes(held.tensors / 2);
  const auto make_task = [&](const RunPlan& tried) {
    std::unique_ptr<Task> made = job.task(tried, adapter, recipe);
    if (sharding) made->shard_over(*sharding);
    return made;
  };
  const std::unique_ptr<Task> task = prepared_task(make_task, state_bytes, plan, recovery, group, channel);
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
