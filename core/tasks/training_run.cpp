#include "tasks/training_run.h"

#include "nn/device.h"
#include "tasks/diffusion/disk_need.h"
#include "tasks/diffusion/lora_metadata.h"
#include "tasks/diffusion/lora_setup.h"
#include "tasks/diffusion/lora_task.h"
#include "tasks/run_record.h"
#include "train/rescue.h"
#include "train/trainer.h"

namespace halftune {
namespace {

OutputFolder output_of(const Settings& settings) { return {settings.output.dir, settings.output.name}; }

std::optional<Checkpoint> starting_point(const TrainRequest& request, const OutputFolder& output,
                                         Channel& channel) {
  const auto warn = [&](const std::string& message) { channel.warn(message); };
  auto checkpoint = request.resume ? newest_checkpoint(output, warn) : std::nullopt;
  // A run that was killed between its first export and its first checkpoint may start again.
  const bool would_replace = request.resume ? fs::exists(output.final_export()) : output.holds_results();
  if (!checkpoint && would_replace) throw InputError(output.results_message());
  if (!checkpoint && request.resume) {
    warn("There is no checkpoint yet, so the run starts from the beginning.");
  }
  return checkpoint;
}

// From the checkpoint alone, since the file that the run started from may be gone.
Adapter resumed_adapter(const Checkpoint& checkpoint, const ExportRecipe& recipe, const LoraJob& job,
                        at::Device device) {
  Adapter adapter(device);
  for (const auto& [path, module] : stored_modules(checkpoint.trainables, recipe)) {
    adapter.import(path, job.inventory.tensors.at(path + ".weight").sizes(), module);
  }
  return adapter;
}

bool gradients_pass_through_fp16(const PrecisionPlan& plan, const Adapter& adapter) {
  return std::ranges::any_of(plan.rules, [&](const auto& entry) {
    const std::string component = split(entry.first, '.').front();
    return entry.second.storage == Precision::fp16 && (component == "unet" || adapter.adapts(component));
  });
}

OptimizerOptions optimizer_options(const TrainSettings& train) {
  const double text_factor =
      train.text_encoder_learning_rate.value_or(train.learning_rate) / train.learning_rate;
  return {train.optimizer,
          train.weight_decay,
          train.beta1,
          train.beta2,
          train.prodigy_coefficient,
          [text_factor, up_factor = train.lora_plus](const std::string& name) {
            return (is_within(name, "unet") ? 1 : text_factor) * (name.ends_with(".up") ? up_factor : 1);
          }};
}

TrainerOptions trainer_options(const LoraJob& job, const RunRecord& record, const RunPlan& plan,
                               const Adapter& adapter) {
  const Settings& settings = job.settings;
  const TrainSettings& train = settings.train;
  const StepOptions step{
      .schedule = {train.schedule, train.learning_rate, train.warmup_steps, job.steps(), train.cycles},
      .optimizer = optimizer_options(train),
      .clip_norm = train.clip_norm,
      .scaler = {gradients_pass_through_fp16(record.plan().precision, adapter),
                 settings.precision.initial_scale, settings.precision.growth_interval}};
  const SaveOptions saving{output_of(settings),
                           std::chrono::duration<double>(settings.checkpoint.minutes * 60),
                           settings.checkpoint.keep, record_json(record)};
  return {.steps = job.steps(),
          .checkpoint_every = settings.checkpoint.every,
          .validation_every = settings.validation.every.value_or(settings.checkpoint.every),
          .preview_every = settings.preview.every,
          .step = step,
          .plan = plan,
          .saving = saving,
          .model_fingerprint = record.model_fingerprint,
          .data_fingerprint = record.data_fingerprint};
}

}  // namespace

CheckReport check_project(const Project& project, const std::stop_token& stop) {
  CheckReport report = check_job(LoraJob(project.settings, stop));
  require_writable_folder(project.settings.output.dir);
  return report;
}

FinishedEvent train_project(const TrainRequest& request, Channel& channel) {
  channel.report(ProgressEvent{"reading the model and pictures", 0, 1});
  const LoraJob job(request.project.settings, channel.stop_token());
  for (const std::string& warning : job.warnings()) channel.warn(warning);
  RunRecord record{
      job.settings, job.model_fingerprint(), fingerprint(job.examples.pictures()), {{0, job.plan()}}};
  record.data_entries = job.data_entries();
  record.held_out_fingerprint = fingerprint(job.examples.held_out());

  const OutputFolder output = output_of(job.settings);
  require_writable_folder(output.folder);
  const FolderLock lock(output.folder);
  output.remove_partial_files();
  std::optional<Checkpoint> checkpoint = starting_point(request, output, channel);
  std::optional<ExportRecipe> earlier_recipe;
  if (checkpoint) {
    const std::int64_t step = checkpoint->progress.step;
    if (step > job.steps()) {
      throw InputError("The run is already at step ", step, ", past its ", job.steps(),
                       " steps. Raise train.steps, ",
                       "or use halftune export --step to take an earlier step.");
    }
    record = continued(record, *checkpoint, channel);
    earlier_recipe = record_from(checkpoint->run).task;
    channel.resumed_at(step);
  }
  RunPlan plan = record.plan();
  for (const RescueEvent& rescue : checkpoint ? checkpoint->milestones.rescues : std::vector<RescueEvent>()) {
    plan.precision = with_fp32(plan.precision, rescue.moved);
  }
  use_threads(plan.threads);

  const Adapter adapter = checkpoint ? resumed_adapter(*checkpoint, *earlier_recipe, job, plan.device)
                                     : make_adapter(job.settings, job.model, job.inventory, plan.device);
  ExportRecipe recipe = export_recipe(job, plan, adapter);
  if (earlier_recipe) {
    recipe.metadata["ss_training_started_at"] = earlier_recipe->metadata["ss_training_started_at"];
  }
  record.task = recipe;
  if (!checkpoint) {
    if (const auto warning = disk_warning(disk_need(job, plan, adapter), output.folder))
      channel.warn(*warning);
  }

  LoraTask task(job, plan, adapter, recipe);
  task.prepare(channel);
  TrainerOptions options = trainer_options(job, record, plan, adapter);
  options.stop_after = request.stop_after;
  Trainer trainer(task, options, channel);
  if (checkpoint) trainer.resume(*std::exchange(checkpoint, std::nullopt));
  return trainer.run();
}

}  // namespace halftune
