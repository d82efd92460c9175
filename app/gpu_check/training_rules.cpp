#include <ATen/ATen.h>
#include <unistd.h>

#include <iostream>

#include "app/gpu_check/checks.h"
#include "app/gpu_check/random_task.h"
#include "app/gpu_check/random_text_task.h"
#include "nn/device.h"
#include "train/rescue.h"

namespace halftune {

namespace {

double loss_after_updates(OptimizerKind kind, c10::Device device) {
  Channel channel;
  RandomTask task({small_unet_config(), 16, Precision::fp32, device});
  task.prepare(channel);
  Stepper stepper(task,
                  {.schedule = {.peak = kind == OptimizerKind::prodigy ? 1 : 1e-3}, .optimizer = {kind}});
  for (int step = 0; step < 3; ++step) stepper.step(channel);
  return stepper.step(channel).loss;
}

bool preview_leaves_no_memory(const Task& task, c10::Device device) {
  Channel channel;
  task.preview(task.trainables().tensors(), 1, channel);  // a first call may allocate library workspaces
  const std::int64_t before = memory_use(device).allocated;
  task.preview(task.trainables().tensors(), 1, channel);
  return memory_use(device).allocated == before;
}

}  // namespace

bool check_training_rules(c10::Device device) {
  bool passed = true;
  const auto expect = [&](bool holds, const std::string& rule) {
    std::cout << (holds ? "ok    " : "FAIL  ") << rule << '\n' << std::flush;
    passed = passed && holds;
  };
  Channel channel;
  const RandomTaskOptions options{small_unet_config(), 16, Precision::fp16, device};
  RandomTask task(options);
  task.prepare(channel);

  StepOptions overflowing = usual_step(Precision::fp16);
  overflowing.scaler.scale = 0x1p40;
  const StepEvent overflow = Stepper(task, overflowing).step(channel);
  expect(overflow.skipped && overflow.scale == 0x1p39, "an overflow skips the step and halves the scale");

  Stepper stepper(task, usual_step(Precision::fp16));
  stepper.step(channel);
  expect(preview_leaves_no_memory(task, device), "memory returns to its level after a preview");
  RandomTextTask text({small_language_config(), {40}, Precision::fp16, device});
  text.prepare(channel);
  expect(preview_leaves_no_memory(text, device), "and after a language model's");

  const fs::path file = fs::temp_directory_path() / concat("halftune-gpu-check-", ::getpid(), ".checkpoint");
  stepper.save(file, {});
  RandomTask second_task(options);
  second_task.prepare(channel);
  Stepper resumed(second_task, usual_step(Precision::fp16));
  resumed.restore(read_checkpoint(file));
  fs::remove(file);
  stepper.step(channel);
  resumed.step(channel);
  expect(std::abs(resumed.step(channel).loss / stepper.step(channel).loss - 1) < 1e-3,
         "a resumed run follows the straight one");

  for (const OptimizerKind kind :
       {OptimizerKind::adamw8bit, OptimizerKind::adafactor, OptimizerKind::prodigy}) {
    expect(std::abs(loss_after_updates(kind, device) / loss_after_updates(kind, at::kCPU) - 1) < 1e-3,
           name_of(kind) + " follows the CPU");
  }
  expect(
      !find_overflow(task, PrecisionPlan::uniform({"unet"}, Precision::fp16, ""), 1, channel) &&
          !find_overflow(text, PrecisionPlan::uniform({"model", "lm_head"}, Precision::fp16, ""), 1, channel),
      "the search for an overflow finds none in a healthy model");
  return passed;
}

}  // namespace halftune
