#include "app/gpu_check/checks.h"
#include "app/gpu_check/measures.h"
#include "app/gpu_check/small_tasks.h"
#include "device/out_of_memory.h"

namespace halftune {
namespace {

void time_plans(Findings& findings, const TaskSpec& spec) {
  const at::Device device = findings.device;
  for (const auto& [precision, recompute] :
       {std::pair{Precision::fp16, true}, {Precision::fp16, false}, {Precision::bf16, false}}) {
    if (precision == Precision::bf16 && !has_bf16(device)) continue;
    const Setup setup{.device = device,
                      .precision = precision,
                      .memory = {recompute ? BlockSet::all() : BlockSet()},
                      .draws_weights_on_device = true};
    findings.check(
        concat(spec.name, ", ", name_of(precision), ", recompute ", recompute ? "on" : "off"), [&] {
          const Meter meter(device);
          double seconds = 0;
          const int steps = findings.takes_full_sizes() ? 9 : 1;
          if (attempt(device, [&] { seconds = meter.seconds_a_step(*spec.prepared(setup), steps); }))
            return Finding::skipped("it does not fit this GPU");
          return Finding(true, meter.figures(seconds));
        });
  }
}

}  // namespace

void time_training(Findings& findings) {
  for (const RandomModel& model : random_models(findings.takes_full_sizes())) {
    TaskSpec spec{model.name, model};
    if (model.size == 0) spec.sizes = {model.images ? 16 : 128};
    time_plans(findings, spec);
  }
}

}  // namespace halftune
