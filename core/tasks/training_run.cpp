#include "tasks/training_run.h"

#include "nn/device.h"
#include "tasks/diffusion/lora_metadata.h"
#include "tasks/diffusion/lora_setup.h"
#include "tasks/diffusion/lora_task.h"
#include "tasks/run_record.h"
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

TrainerOptions trainer_options(const LoraJob& job, const RunRecord& record, const Adapter& adapter) {
  const Settings& settings = job.settings;
  const TrainSettings& train = settings.train;
  return {.steps = job.steps(),
          .checkpoint_every = settings.checkpoint.every,
          .preview_every = settings.preview.every,
          .step = {.schedule = {train.schedule, train.learning_rate, train.warmup_steps, job.steps()},
                   .weight_decay = train.weight_decay,
                   .clip_norm = train.clip_norm,
                   .scaler = {gradients_pass_through_fp16(record.plan().precision, adapter),
                              settings.precision.initial_scale, settings.precision.growth_interval}},
          .plan = record.plan(),
          .output = output_of(settings),
          .run = record_json(record),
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
  RunRecord record{job.settings, job.model_fingerprint(), job.examples.fingerprint(), {{0, job.plan()}}};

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
    const RunRecord earlier = record_from(checkpoint->run);
    record = continued(record, earlier, step, channel);
    earlier_recipe = earlier.task;
    if (job.settings.precision.initial_scale != earlier.settings.precision.initial_scale) {
      checkpoint->progress.scaler.scale = job.settings.precision.initial_scale;
    }
    channel.resumed_at(step);
  }
  const RunPlan& plan = record.plan();
  use_threads(plan.threads);

  const Adapter adapter = checkpoint ? resumed_adapter(*checkpoint, *earlier_recipe, job, plan.device)
                                     : make_adapter(job.settings, job.model, job.inventory, plan.device);
  ExportRecipe recipe = export_recipe(job, plan, adapter);
  if (earlier_recipe) {
    recipe.metadata["ss_training_started_at"] = earlier_recipe->metadata["ss_training_started_at"];
  }
  record.task = recipe;

  LoraTask task(job, plan, adapter, recipe);
  task.prepare(channel);
  TrainerOptions options = trainer_options(job, record, adapter);
  options.stop_after = request.stop_after;
  Trainer trainer(task, options, channel);
  if (checkpoint) trainer.resume(*std::exchange(checkpoint, std::nullopt));
  return trainer.run();
}

fs::path export_checkpoint(const ExportRequest& request) {
  const Settings& settings = request.project.settings;
  // Naming an input by mistake must not destroy it.
  for (const fs::path& input : {settings.model.path, settings.model.vae, settings.adapter.init_from}) {
    if (std::error_code absent; fs::equivalent(request.out, input, absent)) {
      throw InputError(request.out.string(), ": is one of the project's inputs. Choose another name.");
    }
  }
  const OutputFolder output = output_of(settings);
  const std::vector<std::int64_t> steps = output.checkpoint_steps();
  if (steps.empty()) {
    throw InputError(output.folder.string(), ": has no checkpoint named \"", output.name, "\". Train first.");
  }
  const std::int64_t step = request.step.value_or(steps.back());
  if (!std::ranges::binary_search(steps, step)) {
    throw InputError("--step: there is no checkpoint of step ", step, ". Choose one of ", join(steps, ", "),
                     ".");
  }
  const Checkpoint checkpoint = read_checkpoint(output.checkpoint(step));
  const RunRecord record = record_from(checkpoint.run);
  const ExportRecipe recipe = record.task;

  // An export in another form must not replace the one that the run left.
  OutputFolder named = output;
  if (settings.output.format != record.settings.output.format) {
    named.name += "-" + name_of(settings.output.format);
  }
  if (settings.output.dtype != record.settings.output.dtype) {
    named.name += "-" + name_of(settings.output.dtype);
  }
  fs::path path = request.out.empty() ? named.step_export(step) : request.out;
  export_lora(stored_modules(checkpoint.trainables, recipe), recipe, settings.output, step, path);
  return path;
}

}  // namespace halftune
