#include "engine/recovery_options.h"

#include "tasks/forecast/memory_remedies.h"

namespace halftune {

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
