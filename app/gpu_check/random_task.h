#pragma once

#include "families/random_model.h"
#include "tasks/losses.h"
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
  Matmul matmul = Matmul::half;
};

// The tensor work of a real task, on random weights and on inputs that depend only on the step. It needs none
// of the libraries that files do.
class RandomTask : public ModelTask {
 public:
  void prepare(Channel& /*channel*/) final { reload(plan().precision); }
  std::int64_t part_count(std::int64_t /*step*/) const final { return 1; }
  PartInputs inputs(const PartRequest& request, Channel& channel) final;
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const final;

  StepOptions usual_step() const;

  // What the model gives for fixed inputs.
  virtual NamedTensors outputs() const = 0;
  // Of a language model: hands `take` so many tokens.
  virtual void write(std::int64_t /*tokens*/, const std::function<bool(std::int64_t)>& /*take*/) const {}

  // That the host has run. A replay is none.
  std::int64_t passes() const { return passes_; }
  // After so many steps, the inputs' shapes repeat.
  std::int64_t buckets() const { return buckets_; }

 protected:
  RandomTask(RunPlan plan, Adapter adapter, std::int64_t buckets = 1)
      : ModelTask(std::move(plan), std::move(adapter)), buckets_(buckets) {}

 private:
  BatchLoss batch_loss(const Batch& batch, const Pass& pass) const final;
  virtual BatchLoss model_loss(const Batch& batch, const Pass& pass) const = 0;
  virtual Batch batch_of(std::int64_t step) const = 0;
  // Of a batch, without its padding.
  virtual std::int64_t tokens() const { return 0; }

  std::int64_t buckets_;
  mutable std::int64_t passes_ = 0;
};

struct TaskSpec {
  std::string name;
  RandomModel model;
  // The side of the latents, or the length of each text. Empty: the model's own size.
  std::vector<std::int64_t> sizes;
  TaskKind method = TaskKind::lora;
  bool adapts_all = false;  // with the text encoder, or with dropout
  // These two are for images.
  std::int64_t buckets = 1;
  bool random_crop = false;  // so that each step encodes its image

  bool has_frozen_blocks() const { return method != TaskKind::full; }
  std::unique_ptr<RandomTask> prepared(const Setup& setup) const;
  // What the planner needs to know of such a run.
  RunCosts costs(Setup setup) const;
};

// Seeded by the component's name.
WeightSource random_weights(const RandomModel& model, const Setup& setup);

// Those of real sizes, or else the small ones.
std::vector<RandomModel> random_models(bool full_size);

// A LoRA at the model's own size, or for a small model at one that takes little time.
TaskSpec lora_on(const RandomModel& model);

}  // namespace halftune
