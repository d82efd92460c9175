#include "app/gpu_check/checks.h"
#include "app/gpu_check/measures.h"
#include "app/gpu_check/small_tasks.h"
#include "device/cuda_tuning.h"
#include "device/device.h"
#include "train/memory_planner.h"

namespace halftune {
namespace {

constexpr double forecast_tolerance = 0.15;

struct Fit {
  TaskSpec spec;
  MemoryPromise promise;

  MemorySwitches switches() const {
    return promise.every_saver ? MemorySwitches{Switch::on, Switch::on}
                               : MemorySwitches{.offload = Switch::off};
  }
};

std::string share_of_blocks(const RunCosts& costs, const BlockSet& chosen) {
  const auto is_chosen = [&](const PassOutline::Block& block) { return chosen.contains(block.path); };
  return concat(std::ranges::count_if(costs.step.blocks, is_chosen), " of ", costs.step.blocks.size());
}

std::int64_t limit_of(const Fit& fit, const RunCosts& costs) {
  if (fit.promise.gib > 0) return static_cast<std::int64_t>(fit.promise.gib * 0x1p30);
  return (training_peak(costs, {}) + training_peak(costs, thriftiest_plan(costs, fit.switches()))) / 2;
}

// First with no cap, so that a miss still shows its figures.
void check_fit(Findings& findings, const Fit& fit) {
  const at::Device device = findings.device;
  const std::string subject =
      concat(fit.spec.name, ", ",
             fit.promise.quantisation == Quantisation::none ? "fp16" : name_of(fit.promise.quantisation),
             fit.promise.every_saver ? ", every saver" : "");
  std::unique_ptr<RandomTask> task;
  std::int64_t limit = 0;
  StepOptions options;
  findings.check(subject, [&] {
    Setup setup{device, Precision::fp16, fit.promise.quantisation};
    RunCosts costs = fit.spec.costs(setup);
    limit = limit_of(fit, costs);
    if (limit > memory_use(device).total) return Finding::skipped("the GPU is smaller than that");
    setup.memory = fastest_plan(costs, fit.switches(), aim_under_cap(device, limit));
    costs.replays = has_room_to_replay(costs, setup.memory, aim_under_cap(device, limit));
    const std::int64_t forecast = training_peak(costs, setup.memory);

    const Meter meter(device);
    task = fit.spec.prepared(setup);
    options = task->usual_step();
    options.replays = costs.replays;
    const double seconds = meter.seconds_a_step(*task, options, findings.takes_full_sizes() ? 5 : 1);
    const double miss = static_cast<double>(forecast) / static_cast<double>(meter.peak_tensors()) - 1;
    return Finding(
        meter.peak_tensors() <= limit && std::abs(miss) <= forecast_tolerance,
        concat(meter.figures(seconds), "; limit ", fine_bytes(limit), "; forecast ", fine_bytes(forecast),
               " (", std::showpos, std::lround(100 * miss), "%); recomputes ",
               share_of_blocks(costs, setup.memory.recomputed), " blocks, offloads ",
               share_of_blocks(costs, setup.memory.offloaded), costs.replays ? "; replayed" : ""));
  });
  if (!task) return;
  findings.check(subject + ", with the allocator held to that limit", [&] {
    const MemoryCap cap(device, limit);
    if (!cap.holds()) return Finding::skipped("this build had no CUDA headers");
    const Meter meter(device);
    const double seconds = meter.seconds_a_step(*task, options, findings.takes_full_sizes() ? 3 : 1);
    Finding finding(meter.peak_reserved() <= limit, meter.figures(seconds));
    finding.may_give_way = true;
    return finding;
  });
}

}  // namespace

void check_fits(Findings& findings) {
  if (findings.device.is_cpu()) {
    return findings.check("fits and forecasts",
                          [] { return Finding::skipped("they are of a GPU's memory"); });
  }
  for (const RandomModel& model : random_models(findings.takes_full_sizes())) {
    TaskSpec spec{model.name, model};
    if (model.size == 0) spec.sizes = {model.images ? 48 : 512};
    for (const MemoryPromise& promise : model.promises) check_fit(findings, {spec, promise});
  }
}

}  // namespace halftune
