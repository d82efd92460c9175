#pragma once

#include "adapters/adapter.h"
#include "nn/weights.h"
#include "train/memory_forecast.h"
#include "train/stepper.h"

namespace halftune {

// How a random task is run.
struct Setup {
  at::Device device = at::kCPU;
  Precision precision = Precision::fp32;
  Quantisation quantisation = Quantisation::none;
  MemoryPlan memory;
  // Faster, but it takes memory there that loading a file does not.
  bool draws_weights_on_device = false;
};

// A task with random weights and generated inputs, whose values do not depend on the device. Like a job's,
// but with none of the libraries that files need.
class RandomTask : public Task {
 public:
  explicit RandomTask(const Setup& setup)
      : adapter(setup.device),
        plan{.device = setup.device, .memory = setup.memory},
        draws_weights_on_device_(setup.draws_weights_on_device) {}

  void prepare(Channel& channel) final;
  void reload(const PrecisionPlan& precision) final;
  void use_memory_plan(const MemoryPlan& memory) final;
  Trainables trainables() const final { return Trainables(adapter.tensors()); }
  std::int64_t part_count(std::int64_t /*step*/) const final { return 1; }
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const final;

  const RunPlan& run_plan() const { return plan; }
  StepOptions usual_step() const;

  // What the model gives for fixed inputs.
  virtual NamedTensors outputs() const = 0;

  // What the planner needs to know of a run on that device. The task itself is on the meta device.
  RunCosts costs_on(at::Device device);

 protected:
  // `component` names the model's own seed too.
  Weights random_weights(const std::string& component) const;
  // A rank-16 module, with neither matrix zero, for each layer whose weight's name holds that part.
  void add_modules(const NamedTensors& weights, std::string_view part);
  at::Tensor on_device(const at::Tensor& tensor) const;

  Adapter adapter;
  RunPlan plan;

 private:
  // Drops the models first, since two copies may not fit.
  virtual void load_models() = 0;
  virtual void fill_adapter() = 0;

  bool draws_weights_on_device_;
};

// Makes a task that is not yet prepared.
struct TaskSpec {
  std::string name;
  std::function<std::unique_ptr<RandomTask>(const Setup&)> make;
  bool has_frozen_blocks = true;

  std::unique_ptr<RandomTask> prepared(const Setup& setup) const;
  RunCosts costs(Setup setup) const;
};

}  // namespace halftune
