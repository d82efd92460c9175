#include <ATen/ATen.h>

#include <iomanip>

#include "app/gpu_check/checks.h"
#include "app/gpu_check/measures.h"

namespace halftune {
namespace {

// The last round of buckets must be replayed, where that is asked.
NamedTensors step_results(const RandomModel& model, const Setup& setup, bool replayed) {
  TaskSpec spec = lora_on(model);
  if (model.images) spec.buckets = 2;
  const std::unique_ptr<RandomTask> task = spec.prepared(setup);
  Stepper stepper(*task, task->usual_step());
  std::vector<StepEvent> events = take_steps(stepper, warm_up_steps(*task));
  const std::int64_t passes = task->passes();
  std::ranges::move(take_steps(stepper, 2), std::back_inserter(events));
  if (replayed && task->passes() > passes) throw RunError("its steps are not replayed");
  std::vector<double> losses, norms;
  for (const StepEvent& event : events) {
    if (event.skipped) throw RunError("step ", event.step, " overflowed");
    losses.push_back(event.loss);
    norms.push_back(event.gradient_norm);
  }
  stepper.release_graphs();
  return {{"losses", at::tensor(losses)},
          {"gradient norms", at::tensor(norms)},
          {"trained", task->outputs().rbegin()->second.cpu()}};
}

}  // namespace

void check_fast_path(Findings& findings) {
  const at::Device device = findings.device;
  if (device.is_cpu())
    return findings.check("the fast path", [] { return Finding::skipped("it is a GPU's"); });
  for (const FastPart::Verdict& verdict : FastPart::try_all(device)) {
    findings.check(verdict.name, [&] {
      if (!verdict.problem.empty()) return Finding(false, verdict.problem);
      return Finding(true, concat(std::setprecision(2), verdict.error, " of its tolerance"));
    });
  }
  const Arithmetic arithmetic{has_bf16(device) && device.is_cuda() ? Precision::bf16 : Precision::fp16};
  const Setup setup{device, arithmetic.precision};
  const std::vector<RandomModel> models = random_models(/*full_size=*/false);
  std::map<std::string, NamedTensors> fast;
  for (const RandomModel& model : models) {
    findings.check(model.name + ", steps are replayed", [&] {
      fast[model.name] = step_results(model, setup, /*replayed=*/true);
      return true;
    });
  }
  findings.take_path(/*fast=*/false);
  for (const RandomModel& model : models) {
    if (!fast.contains(model.name)) continue;
    findings.check(concat(model.name, ", they agree with the plain path, ", arithmetic.name()), [&] {
      Errors errors(arithmetic.tolerance());
      for (const auto& [name, plain] : step_results(model, setup, /*replayed=*/false))
        errors.add(name, fast[model.name].at(name), plain);
      return errors.finding();
    });
  }
}

}  // namespace halftune
