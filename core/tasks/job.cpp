#include "tasks/job.h"

#include "nn/device.h"
#include "project/consistency.h"
#include "tasks/disk_need.h"

namespace halftune {

Job::Job(Settings project_settings, Medium own_medium)
    : settings(std::move(project_settings)), medium(own_medium) {
  require_consistent(settings, medium);
}

std::int64_t Job::steps() const {
  if (settings.train.epochs) return *settings.train.epochs * batches().steps_per_epoch();
  return settings.train.steps.value_or(TrainSettings::default_steps);
}

std::vector<std::string> Job::warnings() const {
  std::vector<std::string> all = settings_warnings(settings, medium);
  std::ranges::copy(own_warnings(), std::back_inserter(all));
  if (const auto warning = device_warning(settings.train.device)) all.push_back(*warning);
  if (settings.train.warmup_steps >= steps()) {
    all.emplace_back(
        "train.warmup_steps is not below the number of steps, so the learning rate never peaks.");
  }
  return all;
}

RunPlan Job::plan() const {
  constexpr std::int64_t runtime_bytes = std::int64_t{2} << 30;  // libraries, adapter, optimizer, workspaces
  RunPlan plan{.device = choose_device(settings.train.device),
               .threads = thread_count(settings.train.threads),
               .recompute = settings.train.recompute == Switch::on,
               .precision = precision_plan()};
  if (settings.train.recompute == Switch::automatic) {
    // Judged against the device's total, not what is free now, so that one project always gets one plan.
    plan.recompute =
        runtime_bytes + bytes_without_recompute(plan.precision) > memory_use(plan.device).total / 10 * 8;
  }
  return plan;
}

CheckReport Job::check() const {
  const RunPlan resolved = plan();
  const Adapter adapter = first_adapter(at::kMeta);
  CheckReport report{.device = resolved.device.str(),
                     .device_bytes = memory_use(resolved.device).total,
                     .recompute = resolved.recompute,
                     .steps = steps(),
                     .steps_per_epoch = batches().steps_per_epoch(),
                     .adapter_modules = std::ssize(adapter.modules()),
                     .disk = disk_need(*this, resolved, adapter),
                     .warnings = warnings()};
  describe(report);
  for (const auto& [name, tensor] : adapter.tensors()) report.adapter_parameters += tensor.numel();
  if (const auto warning = disk_warning(report.disk, settings.output.dir))
    report.warnings.push_back(*warning);
  for (const auto& [module, rule] : resolved.precision.rules) {
    report.precision.push_back({module, rule.storage,
                                precision_of(product_dtype(dtype_of(rule.storage), resolved.device)),
                                rule.reason});
  }
  return report;
}

}  // namespace halftune
