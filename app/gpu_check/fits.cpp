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
  std::string base;  // in words
  TaskSpec spec;
  Quantisation quantisation = Quantisation::none;
  MemorySwitches switches;
  std::optional<double> gib;  // unset: between what the fastest and the thriftiest plan take
};

std::string share_of_blocks(const RunCosts& costs, const BlockSet& chosen) {
  const auto is_chosen = [&](const PassOutline::Block& block) { return chosen.contains(block.path); };
  return concat(std::ranges::count_if(costs.step.blocks, is_chosen), " of ", costs.step.blocks.size());
}

std::int64_t limit_of(const Fit& fit, const RunCosts& costs) {
  if (fit.gib) return static_cast<std::int64_t>(*fit.gib * 0x1p30);
  return (training_peak(costs, {}) + training_peak(costs, thriftiest_plan(costs, fit.switches))) / 2;
}

// First with no cap, so that a miss still shows its figures.
void check_fit(Findings& findings, const Fit& fit) {
  const at::Device device = findings.device;
  const std::string subject = concat(fit.spec.name, ", ", fit.base);
  std::unique_ptr<RandomTask> task;
  std::int64_t limit = 0;
  findings.check(subject, [&] {
    Setup setup{device, Precision::fp16, fit.quantisation};
    const RunCosts costs = fit.spec.costs(setup);
    limit = limit_of(fit, costs);
    if (limit > memory_use(device).total) return Finding::skipped("the GPU is smaller than that");
    setup.memory = fastest_plan(costs, fit.switches, aim_under_cap(device, limit));
    const std::int64_t forecast = training_peak(costs, setup.memory);

    const Meter meter(device);
    task = fit.spec.prepared(setup);
    const double seconds = meter.seconds_a_step(*task, findings.takes_full_sizes() ? 5 : 1);
    const double miss = static_cast<double>(forecast) / static_cast<double>(meter.peak_tensors()) - 1;
    return Finding(meter.peak_tensors() <= limit && std::abs(miss) <= forecast_tolerance,
                   concat(meter.figures(seconds), "; limit ", fine_bytes(limit), "; forecast ",
                          fine_bytes(forecast), " (", std::showpos, std::lround(100 * miss),
                          "%); recomputes ", share_of_blocks(costs, setup.memory.recomputed),
                          " blocks, offloads ", share_of_blocks(costs, setup.memory.offloaded)));
  });
  if (!task) return;
  findings.check(subject + ", with the allocator held to that limit", [&] {
    const MemoryCap cap(device, limit);
    if (!cap.holds()) return Finding::skipped("this build had no CUDA headers");
    const Meter meter(device);
    const double seconds = meter.seconds_a_step(*task, findings.takes_full_sizes() ? 3 : 1);
    return Finding(meter.peak_reserved() <= limit, meter.figures(seconds));
  });
}

}  // namespace

void check_fits(Findings& findings) {
  if (findings.device.is_cpu()) {
    return findings.check("fits and forecasts",
                          [] { return Finding::skipped("they are of a GPU's memory"); });
  }
  const bool full = findings.takes_full_sizes();
  constexpr auto method = ImageMethod::lora_on_attention;
  const TaskSpec images = full ? image_task("SDXL at 1024 px", method, sdxl_unet_config(), 128)
                               : image_task("a small UNet", method, small_unet_config(), 48);
  const TaskSpec text = full ? text_task("Llama 2 7B at 512 tokens", llama2_7b_config(), {512})
                             : text_task("a small Llama", small_language_config(), {512});
  const auto gib = [&](double promised) { return full ? std::optional(promised) : std::nullopt; };
  // Without every saver, the promises hold without offloading, which would make any limit easy.
  constexpr MemorySwitches on_the_gpu{.offload = Switch::off};
  check_fit(findings, {"fp16", images, Quantisation::none, on_the_gpu, gib(6.25)});
  check_fit(findings, {"every saver", images, Quantisation::nf4, {Switch::on, Switch::on}, gib(3.5)});
  check_fit(findings, {"nf4", text, Quantisation::nf4, on_the_gpu, gib(6)});
}

}  // namespace halftune
