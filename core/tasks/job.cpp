#include "tasks/job.h"

#include <ATen/ATen.h>

#include "device/cuda_loading.h"
#include "device/device.h"
#include "project/consistency.h"
#include "project/model_defaults.h"
#include "tasks/forecast/forecast.h"
#include "tasks/module_choice.h"
#include "train/gradient_sums.h"
#include "train/inspection.h"

namespace halftune {

Job::Job(Settings project_settings, Medium own_medium)
    : settings(std::move(project_settings)), medium(own_medium) {
  require_consistent(settings, medium);
  if (trains_adapter(settings.task))
    adapter_kind(settings.adapter.kind).require_format(settings.output.format_for(medium, settings.task));
}

void Job::follow_model(const ModelSummary& model, bool began_in_fp16) {
  family = &family_named(model.family);
  require_suited_to(*family, settings);
  settings = with_model_defaults(settings, model, !began_in_fp16 && has_bf16(settings.train.device));
}

std::int64_t Job::steps() const {
  if (settings.train.epochs) return *settings.train.epochs * batches().steps_per_epoch();
  return settings.train.steps.value_or(TrainSettings::default_steps);
}

std::vector<std::string> Job::warnings() const {
  std::vector<std::string> all = settings_warnings(settings, medium, family);
  std::ranges::copy(own_warnings(), std::back_inserter(all));
  if (const auto warning = device_warning(settings.train.device)) all.push_back(*warning);
  if (settings.precision.matmul == Matmul::eight_bit &&
      (settings.train.fast == Fast::off || choose_device(settings.train.device).is_cpu())) {
    all.emplace_back(
        "precision.matmul = \"8bit\" saves time only on a GPU with train.fast = \"auto\". Here it rounds as "
        "it does "
        "there, and is slower than \"half\".");
  }
  if (settings.train.warmup_steps >= steps()) {
    all.emplace_back(
        "train.warmup_steps is not below the number of steps, so the learning rate never peaks.");
  }
  return all;
}

RunPlan Job::plan(const Adapter& adapter, const RankInfo& place) const {
  const TrainSettings& train = settings.train;
  if (place.size == 1 || train.shard != Switch::automatic || train.offload == Switch::on)
    return plan(adapter, place, place.size > 1 && train.shard == Switch::on);
  const RunPlan whole = plan(adapter, place, false);
  return fits_in_memory(*this, whole, adapter, place) ? whole : plan(adapter, place, true);
}

RunPlan Job::plan(const Adapter& adapter, const RankInfo& place, bool sharded) const {
  RunPlan plan{.device = choose_device(settings.train.device, place.local_rank),
               .threads = thread_count(settings.train.threads, place.local_size),
               .precision = precision_plan(settings.precision),
               .processes = place.size,
               .sharded = sharded};
  RunCosts costs = run_costs(*this, plan, adapter);
  // Graphs are worth a little room. Where they need much, they are used only if that is to spare.
  costs.replays = settings.train.fast == Fast::automatic && !plan.device.is_cpu() && costs.suits_graphs &&
                  costs.before_step == 0 && costs.held.values <= GradientSums::most_gathered_bytes;
  plan.memory = fastest_plan(costs, memory_switches(settings.train),
                             memory_limit(settings.train, plan.device, place).aim);
  return plan;
}

std::optional<MemoryPlan> Job::thriftier_plan(const RunPlan& plan, const Adapter& adapter) const {
  return next_thriftier_plan(training_costs(*this, settings, plan, adapter), memory_switches(settings.train),
                             plan.memory);
}

RankInfo Job::first_place() const {
  return {.size = settings.train.first_processes, .local_size = settings.train.first_processes};
}

std::int64_t Job::export_bytes(const Adapter& adapter) const {
  return file_bytes(adapter.tensors(), settings.output.dtype);
}

void tune_stored(Adapter& adapter, const TensorTable& tensors, const fs::path& origin) {
  for (const auto& [path, stored] : tensors) {
    const at::Tensor values =
        adapter.device().is_meta() ? at::empty(stored.shape, at::kMeta) : view_of(stored);
    blaming(origin, [&, &name = path] { adapter.tune(name, values); });
    if (!values.is_meta()) evict({{path, stored}});
  }
}

CheckReport Job::check() const {
  const Adapter adapter = first_adapter(at::kMeta);
  const RunPlan resolved = plan(adapter, first_place());
  CheckReport report{.device = resolved.device.str(),
                     .device_bytes = memory_use(resolved.device).total,
                     .recompute = !resolved.memory.recomputed.empty(),
                     .steps = steps(),
                     .steps_per_epoch = batches().steps_per_epoch(),
                     .adapter_modules = std::ssize(layer_names(Trainables(adapter.tensors()))),
                     .disk = disk_need(*this, resolved, adapter),
                     .memory = memory_report(*this, resolved, adapter, first_place()),
                     .warnings = warnings()};
  std::ranges::copy(report.memory.warnings, std::back_inserter(report.warnings));
  std::ranges::copy(idle_rank_warnings(settings, adapter), std::back_inserter(report.warnings));
  describe(report);
  for (const auto& [name, tensor] : adapter.tensors()) report.adapter_parameters += tensor.numel();
  if (const auto warning = disk_warning(report.disk, settings.output.dir))
    report.warnings.push_back(*warning);
  const std::set<std::string> tuned_components = adapter.tuned_components();
  for (const auto& [module, rule] : resolved.precision.rules) {
    const bool tuned = tuned_components.contains(split(module, '.').front());
    report.precision.push_back(
        {module, tuned ? Precision::fp32 : rule.storage,
         precision_of(product_dtype(dtype_of(rule.storage), resolved.device)),
         tuned ? concat("it trains; its layers run in ", name_of(rule.storage), ": ", rule.reason)
               : rule.reason,
         rule.quantisation});
  }
  return report;
}

}  // namespace halftune
