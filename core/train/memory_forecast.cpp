#include "train/memory_forecast.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "nn/trace.h"
#include "train/gradient_sums.h"
#include "train/inspection.h"
#include "train/optimizer.h"
#include "train/trainables.h"

namespace halftune {

TrainingBytes training_bytes(const NamedTensors& trainables, OptimizerKind optimizer, bool averaged,
                             at::Device device) {
  NamedTensors shapes;
  std::int64_t largest = 0;
  for (const auto& [name, tensor] : trainables) {
    shapes[name] = at::empty(tensor.sizes(), at::kMeta).set_requires_grad(true);
    largest = std::max(largest, tensor.numel() * shapes[name].element_size());
  }
  const Trainables shaped(shapes);
  const auto made = make_optimizer(shaped, {.kind = optimizer});
  const std::int64_t values = total_bytes(shapes);
  std::int64_t update = 0;
  trace(device, TraceMode::inference, [&] { update = made->scratch_bytes(); });
  return {.values = values,
          .optimizer = total_bytes(made->state()),
          .average = averaged ? values : 0,
          .tensors = std::ssize(shapes) * (averaged ? 3 : 2) + std::ssize(made->state()),
          .inspection = inspection_bytes(shaped),
          .update = update,
          .largest = largest};
}

namespace {

// Measured: the programs and the parts of LibTorch that a run touches, and the workspaces that cuBLAS takes
// for the forward and the backward thread.
constexpr std::int64_t host_runtime_bytes = std::int64_t{192} << 20U;
constexpr std::int64_t cublas_bytes = std::int64_t{64} << 20U;

// Measured too: the heap has gaps between the tensors that come and go.
constexpr double heap_slack = 1.1;

std::int64_t measured_as(const RunCosts& costs, std::int64_t lasting, std::int64_t passing) {
  if (!costs.device.is_cpu()) return lasting + passing + (costs.device.is_cuda() ? cublas_bytes : 0);
  return host_runtime_bytes + costs.data_bytes + lasting +
         static_cast<std::int64_t>(heap_slack * static_cast<double>(passing));
}

// Processes share out the optimizer's state by whole tensors.
std::int64_t own_optimizer_bytes(const RunCosts& costs) {
  const TrainingBytes& held = costs.held;
  const double share = std::max(1 / static_cast<double>(costs.processes),
                                static_cast<double>(held.largest) / static_cast<double>(held.values));
  return static_cast<std::int64_t>(share * static_cast<double>(held.optimizer));
}

std::int64_t bytes_between_steps(const RunCosts& costs, const MemoryPlan& plan) {
  // A GPU's allocator rounds each tensor up to 512 bytes, which tells on a small model.
  const std::int64_t rounding = costs.held.tensors * 256;
  return resident_weights(costs.step, plan.offloaded) + costs.held.values + own_optimizer_bytes(costs) +
         costs.held.average + rounding;
}

}  // namespace

RunCosts sharded_costs(RunCosts costs, const NamedTensors& tuned) {
  const auto others_share = [&](std::int64_t bytes) { return bytes - bytes / costs.processes; };
  std::int64_t largest_frozen = 0;
  std::int64_t largest_tuned = 0;
  for (PassOutline::Block& block : costs.step.blocks) {
    const std::int64_t frozen = std::exchange(block.weights, 0);
    if (block.again) continue;
    std::int64_t trained = 0;
    for (auto entry = tuned.lower_bound(block.path + ".");
         entry != tuned.end() && is_within(entry->first, block.path); ++entry)
      trained += entry->second.numel() * entry->second.element_size();
    costs.step.weights -= others_share(frozen);
    costs.held.values -= others_share(trained);
    if (costs.held.average > 0) costs.held.average -= others_share(trained);
    largest_frozen = std::max(largest_frozen, frozen);
    largest_tuned = std::max(largest_tuned, trained);
  }
  // A block in use and one on its way. A tuned one also has its gradients, their copy that is sent, and room
  // for those that come.
  costs.step.weights += 2 * largest_frozen + 4 * largest_tuned + largest_tuned / costs.processes;
  costs.accumulates = costs.accumulates || largest_tuned > 0;
  costs.suits_graphs = false;
  return costs;
}

std::int64_t caching_peak(const RunCosts& costs) {
  std::int64_t peak = 0;
  for (const PassOutline& pass : costs.caching)
    peak = std::max(peak, measured_as(costs, costs.held.values + pass.weights, peak_bytes(pass, {}, {})));
  return peak;
}

std::int64_t training_peak(const RunCosts& costs, const MemoryPlan& plan) {
  const TrainingBytes& held = costs.held;
  const bool replays = costs.replays && plan.offloaded.empty();
  const bool gathers = replays && held.values <= GradientSums::most_gathered_bytes;
  const bool has_sums = replays || costs.accumulates;
  std::int64_t pass = peak_bytes(costs.step, plan.recomputed, plan.offloaded, has_sums && !gathers) +
                      (has_sums ? held.values : 0);
  const std::int64_t bucket = costs.processes > 1 ? std::min(held.values, most_run_bytes) : 0;
  const std::int64_t update = held.values + std::max(held.update, bucket);
  // The inspector's copies are made after the pass, whose memory only graphs keep.
  pass += replays ? std::max(costs.before_step, update - held.values) : -held.inspection;
  // Gradients go all together, and so leave no gaps.
  return measured_as(costs, bytes_between_steps(costs, plan) + held.inspection + held.values,
                     std::max(pass, update) - held.values);
}

std::int64_t preview_peak(const RunCosts& costs, const MemoryPlan& plan) {
  if (!costs.previews) return 0;
  const auto& [together, apart, decodings] = *costs.previews;
  const std::int64_t lasting = bytes_between_steps(costs, plan);
  std::int64_t passing =
      peak_bytes(plan.preview.prompts_apart && apart ? *apart : together, {}, plan.offloaded);
  if (const auto decoding = decodings.find(plan.preview.tile_side); decoding != decodings.end()) {
    // The decoder is loaded only once the denoiser is done.
    passing = std::max(passing, decoding->second.weights + peak_bytes(decoding->second, {}, {}));
  }
  return measured_as(costs, lasting, passing);
}

std::int64_t scoring_peak(const RunCosts& costs, const MemoryPlan& plan, std::int64_t model_bytes) {
  // Measured: its activations, and the images that it reads.
  constexpr std::int64_t working_bytes = std::int64_t{16} << 20U;
  if (!costs.device.is_cpu()) return 0;
  return measured_as(costs, bytes_between_steps(costs, plan) + model_bytes, working_bytes);
}

std::int64_t offloaded_bytes(const RunCosts& costs, const MemoryPlan& plan) {
  return costs.step.weights - resident_weights(costs.step, plan.offloaded);
}

std::int64_t unavoidable_peak(const RunCosts& costs, const MemoryPlan& plan) {
  return std::max(training_peak(costs, plan), costs.device.is_cpu() ? caching_peak(costs) : 0);
}

}  // namespace halftune
