#include <ATen/ATen.h>

#include "app/gpu_check/checks.h"
#include "app/gpu_check/measures.h"
#include "app/gpu_check/small_tasks.h"
#include "device/cuda_tuning.h"
#include "device/device.h"
#include "train/memory_planner.h"
#include "train/rescue.h"
#include "train/trainer.h"

namespace halftune {
namespace {

Finding overflow_skips_the_step(RandomTask& task) {
  Channel channel;
  StepOptions options = task.usual_step();
  options.scaler.scale = 0x1p40;
  const StepEvent event = Stepper(task, options).step(channel);
  return event.skipped && event.scale == 0x1p39;
}

Finding preview_leaves_no_memory(const RandomTask& task) {
  Channel channel;
  const auto level_after_preview = [&] {
    RunFolder nowhere({}, nullptr, channel);
    task.preview(task.trainables().tensors(), 1, nowhere, channel);
    return memory_use(task.plan().device).allocated;
  };
  // A first call may allocate a library's workspace.
  const std::int64_t before = level_after_preview();
  const std::int64_t growth = level_after_preview() - before;
  return {growth == 0, concat(growth, " bytes more")};
}

// The fast path reads a step's metrics while the next one runs. The plain path waits for them.
Finding waits_in_a_step(RandomTask& task, OptimizerKind optimizer = OptimizerKind::adamw) {
  Channel channel;
  StepOptions options = task.usual_step();
  options.optimizer.kind = optimizer;
  options.ema_decay = 0.9;
  Stepper stepper(task, options);
  const at::Device device = task.plan().device;
  take_steps(stepper, warm_up_steps(task));
  const auto waits = count_gpu_waits(device, [&] { stepper.step(channel, {.runs_ahead = true}); });
  if (stepper.is_ahead()) stepper.step(channel);
  if (!waits) return Finding::skipped("this build had no CUDA headers");
  return {*waits == (FastPath::replays_on(device) ? 0 : 1), concat(*waits)};
}

at::Tensor loss_after_updates(const TaskSpec& spec, OptimizerKind kind, c10::Device device) {
  Channel channel;
  const std::unique_ptr<RandomTask> task = spec.prepared({device});
  Stepper stepper(*task,
                  {.schedule = {.peak = kind == OptimizerKind::prodigy ? 1 : 1e-3}, .optimizer = {kind}});
  for (int step = 0; step < 3; ++step) stepper.step(channel);
  return at::scalar_tensor(stepper.step(channel).loss, at::kDouble);
}

void check_optimizer(Findings& findings, const TaskSpec& spec, OptimizerKind kind) {
  findings.check(name_of(kind) + " follows the CPU", [&] {
    Errors errors(1e-3);
    errors.add("loss", loss_after_updates(spec, kind, findings.device),
               loss_after_updates(spec, kind, at::kCPU));
    return errors.finding();
  });
  if (findings.device.is_cpu()) return;
  findings.check(name_of(kind) + ", waits for the GPU in a step",
                 [&] { return waits_in_a_step(*spec.prepared({findings.device}), kind); });
}

// Returns how often the plan changed.
std::int64_t train_with_recovery(RandomTask& task, const RunCosts& costs) {
  const ScratchFolder folder;
  Channel channel;
  TrainerOptions options{
      .steps = 2, .step = task.usual_step(), .plan = task.plan(), .saving = {{folder.path, "check"}}};
  options.recovery.thriftier = [&](const RunPlan& plan) {
    return next_thriftier_plan(costs, {}, plan.memory);
  };
  Trainer(task, options, channel).run();
  return std::ranges::count_if(channel.take_events(), [](const Event& event) {
    return std::holds_alternative<MemoryPlanEvent>(event);
  });
}

// A run starts with no saver, under a cap halfway between what it then takes and what recompute would.
Finding recovers_under_a_cap(const Findings& findings) {
  const at::Device device = findings.device;
  // A GPU's allocator counts in pages of 20 MiB, so its activations must be far larger.
  const TaskSpec spec = small_lora(findings.takes_full_sizes() ? 256 : 32);
  const RunCosts costs = spec.costs({device});
  const at::Tensor expected = [&] {
    const std::unique_ptr<RandomTask> unhindered = spec.prepared({device});
    train_with_recovery(*unhindered, costs);
    return unhindered->outputs().at("output").cpu();
  }();
  const std::int64_t limit = (training_peak(costs, {}) + training_peak(costs, {BlockSet::all()})) / 2;
  const MemoryCap cap(device, limit);
  if (!cap.holds()) return Finding::skipped("this build had no CUDA headers");
  const std::unique_ptr<RandomTask> task = spec.prepared({device});
  const std::int64_t changes = train_with_recovery(*task, costs);
  Errors errors(Arithmetic().tolerance());
  errors.add("output", task->outputs().at("output"), expected);
  const Finding agreement = errors.finding();
  return {changes > 0 && agreement.verdict == Verdict::ok,
          concat("plans given up under ", readable_bytes(limit), ": ", changes, "; ", agreement.figures)};
}

}  // namespace

void check_training_rules(Findings& findings) {
  const at::Device device = findings.device;
  const Setup plain{device, Precision::fp16};
  const std::vector<TaskSpec> specs = small_tasks(findings);
  for (const TaskSpec& spec : specs) {
    if (!spec.adapts_all) continue;
    findings.check(spec.name + ", an overflow skips the step and halves the scale",
                   [&] { return overflow_skips_the_step(*spec.prepared(plain)); });
    findings.check(spec.name + ", the search for an overflow finds none in a healthy model", [&] {
      Channel channel;
      const std::unique_ptr<RandomTask> task = spec.prepared(plain);
      return !find_overflow(*task, PrecisionPlan(task->plan().precision), 1, channel);
    });
  }
  for (const TaskSpec& spec : specs) {
    for (const bool saves : {false, true}) {
      if (saves && !spec.has_frozen_blocks()) continue;
      const Setup setup = saves ? with_every_saver(device, Precision::fp16) : plain;
      const std::string subject = spec.name + (saves ? ", every saver" : "");
      findings.check(subject + ", memory after a preview",
                     [&] { return preview_leaves_no_memory(*spec.prepared(setup)); });
      if (device.is_cpu()) continue;
      findings.check(subject + ", waits for the GPU in a step",
                     [&] { return waits_in_a_step(*spec.prepared(setup)); });
    }
  }
  const TaskSpec lora = small_lora(16);
  for (const OptimizerKind kind :
       {OptimizerKind::adamw8bit, OptimizerKind::adafactor, OptimizerKind::prodigy})
    check_optimizer(findings, lora, kind);
  if (device.is_cpu()) return;
  findings.check("a run that runs out of memory recovers", [&] {
    Finding finding = recovers_under_a_cap(findings);
    finding.may_give_way = true;
    return finding;
  });
  findings.take_path(/*fast=*/false);
  for (const OptimizerKind kind : {OptimizerKind::adamw, OptimizerKind::prodigy}) {
    findings.check(name_of(kind) + ", waits for the GPU in a plain step",
                   [&] { return waits_in_a_step(*lora.prepared(plain), kind); });
  }
}

}  // namespace halftune
