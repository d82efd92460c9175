#include "engine/run_options.h"

#include "project/schema.h"
#include "tasks/forecast/forecast.h"

namespace halftune {

namespace {

bool gradients_pass_through_fp16(const Job& job, const PrecisionPlan& plan, const Adapter& adapter) {
  return std::ranges::any_of(plan.rules, [&](const auto& entry) {
    const std::string component = split(entry.first, '.').front();
    return entry.second.storage == Precision::fp16 && job.gradients_pass_through(component, adapter);
  });
}

OptimizerOptions optimizer_options(const Job& job) {
  const TrainSettings& train = job.settings.train;
  const auto applies = [&](const char* key) {
    return find_setting(key)->applies_to(job.medium, job.settings.task);
  };
  const double text_factor =
      applies("train.text_encoder_learning_rate")
          ? train.text_encoder_learning_rate.value_or(train.learning_rate) / train.learning_rate
          : 1;
  const double plus = applies("train.lora_plus") ? train.lora_plus : 1;
  const AdapterKind* kind = &adapter_kind(job.settings.adapter.kind);
  return {train.optimizer,
          train.weight_decay,
          train.beta1,
          train.beta2,
          train.prodigy_coefficient,
          [text_factor, plus, kind](const std::string& name) {
            return (name.starts_with("text_encoder") ? text_factor : 1) *
                   (kind->spec.faster.contains(split(name, '.').back()) ? plus : 1);
          }};
}

}  // namespace

TrainerOptions trainer_options(const Job& job, const RunRecord& record, const RunPlan& plan,
                               const Adapter& adapter) {
  const Settings& settings = job.settings;
  const TrainSettings& train = settings.train;
  const StepOptions step{
      .schedule = {train.schedule, train.learning_rate, train.warmup_steps, job.steps(), train.cycles},
      .optimizer = optimizer_options(job),
      .clip_norm = train.clip_norm,
      .scaler = {gradients_pass_through_fp16(job, record.plan().precision, adapter),
                 settings.precision.initial_scale, settings.precision.growth_interval},
      .ema_decay = train.ema_decay};
  const SaveOptions saving{output_folder(settings, job.medium),
                           std::chrono::duration<double>(settings.checkpoint.minutes * 60),
                           settings.checkpoint.keep, record_json(record), settings.output.ema};
  return {.steps = job.steps(),
          .checkpoint_every = settings.checkpoint.every,
          .validation_every = settings.validation.every.value_or(settings.checkpoint.every),
          .preview_every = settings.preview.every,
          .step = step,
          .plan = plan,
          .saving = saving,
          .model_fingerprint = record.fingerprints.model,
          .data_fingerprint = record.fingerprints.data,
          .first_processes = train.first_processes,
          .previews_average = settings.preview.ema,
          .steps_per_epoch = job.batches().steps_per_epoch()};
}

RecoveryOptions recovery_options(const Job& job, const Adapter& adapter, at::Device device,
                                 RunRecord& record) {
  const auto note = [&record](std::int64_t step, const MemoryPlan& memory) {
    if (RunPlan plan = record.plan(); plan.memory != memory) {
      plan.memory = memory;
      record.plans.erase(record.plans.upper_bound(step), record.plans.end());
      record.plans[step] = plan;
    }
    return record_json(record);
  };
  return {.thriftier = [&job, &adapter](const RunPlan& plan) { return job.thriftier_plan(plan, adapter); },
          .record = note,
          .remedies = remedies_for_shortage(job, device)};
}

}  // namespace halftune
