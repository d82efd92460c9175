#include "app/gpu_check/checks.h"
#include "app/gpu_check/measures.h"
#include "app/gpu_check/small_tasks.h"
#include "device/out_of_memory.h"

namespace halftune {
namespace {

void time_plan(Findings& findings, const RandomModel& model, Precision precision, bool recompute,
               std::string_view path = "") {
  const at::Device device = findings.device;
  const Setup setup{.device = device,
                    .precision = precision,
                    .memory = {recompute ? BlockSet::all() : BlockSet()},
                    .draws_weights_on_device = true};
  findings.check(concat(model.name, ", ", name_of(precision), ", recompute ", recompute ? "on" : "off", path),
                 [&] {
                   const Meter meter(device);
                   double seconds = 0;
                   const int steps = findings.takes_full_sizes() ? 9 : 1;
                   const auto shortage = attempt(device, [&] {
                     const std::unique_ptr<RandomTask> task = lora_on(model).prepared(setup);
                     seconds = meter.seconds_a_step(*task, task->usual_step(), steps);
                   });
                   if (shortage) return Finding::skipped("it does not fit this GPU");
                   Finding finding(true, meter.figures(seconds));
                   finding.may_give_way = true;
                   return finding;
                 });
}

}  // namespace

void time_training(Findings& findings) {
  const std::vector<RandomModel> models = random_models(findings.takes_full_sizes());
  for (const RandomModel& model : models) {
    time_plan(findings, model, Precision::fp16, /*recompute=*/true);
    time_plan(findings, model, Precision::fp16, /*recompute=*/false);
    if (has_bf16(findings.device)) time_plan(findings, model, Precision::bf16, /*recompute=*/false);
  }
  if (findings.device.is_cpu()) return;
  findings.take_path(/*fast=*/false);
  for (const RandomModel& model : models)
    time_plan(findings, model, Precision::fp16, /*recompute=*/false, ", on the plain path");
}

}  // namespace halftune
