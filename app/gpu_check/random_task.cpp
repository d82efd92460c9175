#include "app/gpu_check/random_task.h"

#include <ATen/ATen.h>

#include "base/seeds.h"
#include "device/transfer.h"
#include "nn/noise.h"
#include "nn/trace.h"

namespace halftune {

void RandomTask::prepare(Channel& /*channel*/) {
  load_models();
  fill_adapter();
}

void RandomTask::reload(const PrecisionPlan& precision) {
  plan.precision = precision;
  load_models();
}

void RandomTask::use_memory_plan(const MemoryPlan& memory) {
  if (std::exchange(plan.memory, memory).offloaded != memory.offloaded) load_models();
}

void RandomTask::export_to(const NamedTensors& values, const fs::path& path, std::int64_t /*step*/) const {
  const NamedTensors tensors = on_host(values);
  write_safetensors(path, {stored_view_of(tensors)});
}

StepOptions RandomTask::usual_step() const {
  const auto is_fp16 = [](const auto& entry) { return entry.second.storage == Precision::fp16; };
  const bool tunes_layers = std::ranges::any_of(
      adapter.tuned(), [](const auto& entry) { return entry.first.ends_with("conv_in.weight"); });
  // Runs are compared step for step, so the scale starts where it would settle, and no step is skipped.
  return {.schedule = {.peak = tunes_layers ? 1e-5 : 1e-4},
          .optimizer = {.weight_decay = 0.01},
          .clip_norm = 1,
          .scaler = {.enabled = std::ranges::any_of(plan.precision.rules, is_fp16), .scale = 0x1p14}};
}

RunCosts RandomTask::costs_on(at::Device device) {
  RunCosts costs{.device = device,
                 .held = training_bytes(adapter.tensors(), usual_step().optimizer.kind, /*averaged=*/false)};
  costs.step = trace(device, TraceMode::training, [&] {
    Channel channel;
    load_models();
    loss({.step = 1}, channel);
  });
  return costs;
}

Weights RandomTask::random_weights(const std::string& component) const {
  Weights::Fetch fetch = fetch_random(seed_of(component));
  if (!draws_weights_on_device_ && !plan.device.is_meta()) {
    fetch = [draw = fetch](const std::string& name, const Shape& shape, at::TensorOptions options) {
      return draw(name, shape, options.device(at::kCPU)).to(options.device());
    };
  }
  return {component, fetch, plan.precision, plan.device, plan.memory.offloaded};
}

void RandomTask::add_modules(const NamedTensors& weights, std::string_view part) {
  for (const auto& [name, weight] : weights) {
    if (weight.dim() < 2 || name.find(part) == std::string::npos) continue;
    const std::string path = name.substr(0, name.rfind('.'));
    const at::Generator generator =
        adapter.device().is_meta() ? at::Generator() : seeded_generator(seed_of(path));
    adapter.add(path, lora_kind(), {weight.sizes().vec(), 16, 16, generator});
    // A matrix of zeros would leave the other's gradient untested.
    for (const std::string& matrix : lora_kind().spec.scaled) {
      const at::Tensor& zeros = (*adapter.find(path))[matrix];
      if (!zeros.is_meta()) zeros.detach().copy_(0.02 * normal_noise(zeros.sizes(), seed_of(name)));
    }
  }
}

at::Tensor RandomTask::on_device(const at::Tensor& tensor) const { return uploaded(tensor, plan.device); }

std::unique_ptr<RandomTask> TaskSpec::prepared(const Setup& setup) const {
  Channel channel;
  std::unique_ptr<RandomTask> task = make(setup);
  task->prepare(channel);
  return task;
}

RunCosts TaskSpec::costs(Setup setup) const {
  const at::Device device = std::exchange(setup.device, at::kMeta);
  setup.memory = {};
  return prepared(setup)->costs_on(device);
}

}  // namespace halftune
