#include "train/rescue.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "nn/tensor_io.h"

namespace halftune {
namespace {

constexpr double fp16_limit = 65504;
// Two values of this size can still be added, and the next example may be worse than this one.
constexpr double safe_value = fp16_limit / 4;
// Leaves room for a loss scale under which the small gradients survive.
constexpr double safe_gradient = fp16_limit / 256;
// A healthy adapter changes a layer's values by far less.
constexpr double most_amplification = 16;

// A unit is a declared block, or a layer that is in none. A block moves whole, since its sums and gates
// belong to no layer.
void add_unit(std::vector<std::string>& units, const std::string& unit) {
  if (std::ranges::find(units, unit) == units.end()) units.push_back(unit);
}

// A weight may be too large for fp16 itself.
std::vector<std::string> units_with_infinite_weights(const Task& task) {
  std::vector<std::string> units;
  const NamedStores stores = task.stores();
  for (const auto& [name, frozen] : task.frozen_tensors()) {
    const Store store = stores.contains(name) ? stores.at(name) : Store();
    const at::Tensor tensor = store ? store->values() : frozen;
    if (all_finite(tensor)) continue;
    if (tensor.scalar_type() != at::kHalf) {
      throw BeyondRescue("The model's tensor ", name,
                         " holds NaN or infinite values. Download the model again.");
    }
    add_unit(units, store && !store->block.empty() ? store->block : name.substr(0, name.rfind('.')));
  }
  return units;
}

std::deque<LayerRange> trace_step(Task& task, std::int64_t step, bool with_adapter, Channel& channel) {
  const c10::AutoGradMode recording(with_adapter);
  RangeWatch watch;
  for (std::int64_t part = 0; part < task.part_count(step); ++part) {
    const at::Tensor loss =
        task.loss({step, part, &watch, with_adapter}, task.inputs({step, part}, channel)).share;
    if (loss.requires_grad()) loss.backward();
  }
  task.trainables().clear_gradients();
  task.verify_files();
  return watch.layers();
}

double forward_peak(const LayerRange& layer) { return std::max(layer.input, layer.output); }

void refuse_diverged_adapter(Task& task, std::int64_t step, const LayerRange& culprit, Channel& channel) {
  const std::deque<LayerRange> plain = trace_step(task, step, /*with_adapter=*/false, channel);
  const auto same = std::ranges::find(plain, culprit.path, &LayerRange::path);
  if (same == plain.end() || forward_peak(*same) * most_amplification >= forward_peak(culprit)) return;
  throw BeyondRescue("The training has diverged: it makes ", culprit.unit,
                     " overflow, which the untrained model does not. ",
                     "Train again with a lower train.learning_rate.");
}

}  // namespace

PrecisionPlan with_fp32(PrecisionPlan plan, const std::vector<std::string>& modules) {
  for (const std::string& module : modules) {
    plan.rules.try_emplace(module, plan.rule_of(module));
    for (auto& [path, rule] : plan.rules) {
      if (is_within(path, module) && rule.storage != Precision::fp32)
        rule = {Precision::fp32, "it overflowed fp16", rule.quantisation, /*rescued=*/true};
    }
  }
  return plan;
}

std::optional<RescueEvent> find_overflow(Task& task, const PrecisionPlan& plan, std::int64_t step,
                                         Channel& channel, const BeforeReload& before_reload) {
  RescueEvent rescue{.moved = units_with_infinite_weights(task)};
  if (!rescue.moved.empty()) {
    rescue.module = rescue.moved.front();
    if (before_reload) before_reload(rescue.moved);
    task.reload(with_fp32(plan, rescue.moved));
    units_with_infinite_weights(task);
  }
  const std::deque<LayerRange> layers = trace_step(task, step, /*with_adapter=*/true, channel);
  const auto in_fp16 = [&](const LayerRange& layer) {
    return plan.storage_of(layer.path) == Precision::fp16;
  };

  const auto first = std::ranges::find_if(layers, [&](const LayerRange& layer) {
    return in_fp16(layer) ? forward_peak(layer) > fp16_limit : std::isinf(forward_peak(layer));
  });
  if (first != layers.end()) {
    refuse_diverged_adapter(task, step, *first, channel);
    // An input that is too large was summed up by the block before.
    const bool summed = first->input > fp16_limit && first != layers.begin() && in_fp16(first[-1]);
    rescue.module = (summed ? first[-1] : *first).unit;
  }
  const auto lost =
      std::ranges::find_if(layers, [](const LayerRange& layer) { return std::isinf(forward_peak(layer)); });
  if (lost != layers.end()) {
    // A ControlNet's layers have no untrained counterpart, but the model's last one does.
    refuse_diverged_adapter(task, step, layers.back(), channel);
    throw BeyondRescue(lost->unit,
                       " gives NaN or infinite values even in fp32. The model is damaged: use another.");
  }

  // The backward pass meets the layers in the other order.
  const auto steepest = std::find_if(layers.rbegin(), layers.rend(), [&](const LayerRange& layer) {
    return in_fp16(layer) && layer.gradient > safe_value && std::isfinite(layer.gradient);
  });
  for (const LayerRange& layer : layers) {
    const bool too_steep = steepest != layers.rend() && layer.gradient > safe_gradient;
    if (in_fp16(layer) && (forward_peak(layer) > safe_value || too_steep)) add_unit(rescue.moved, layer.unit);
  }
  if (rescue.moved.empty()) return std::nullopt;
  if (rescue.module.empty())
    rescue.module = steepest != layers.rend() ? steepest->unit : rescue.moved.front();
  return rescue;
}

}  // namespace halftune
