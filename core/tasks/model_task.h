#pragma once

#include "adapters/adapter.h"
#include "nn/ops/joined_updates.h"
#include "nn/weight_source.h"
#include "train/task.h"

namespace halftune {

struct BatchLoss {
  at::Tensor weighted;   // its sum is what training lowers
  at::Tensor errors;     // optional: one for each example
  at::Tensor pair_sums;  // optional: as a PartLoss has them
};

// The same batch, with its tensors on the device.
Batch uploaded(Batch batch, at::Device device);

// The half of a task that is tensor work: it holds the frozen models and the adapter, and follows the plan.
// A subclass brings the inputs, from a dataset or, in the GPU check, from a seed.
class ModelTask : public Task {
 public:
  void shard_over(ShareExchange& exchange) final { exchange_ = &exchange; }
  void reload(const PrecisionPlan& precision) final;
  void use_memory_plan(const MemoryPlan& memory) final;
  Trainables trainables() const final { return Trainables(adapter_.tensors()); }
  NamedTensors frozen_tensors() const override;
  NamedStores stores() const final { return stores_; }
  PartLoss loss(const PartRequest& request, const PartInputs& inputs) final;

  const RunPlan& plan() const { return plan_; }
  const Adapter& adapter() const { return adapter_; }

 protected:
  ModelTask(RunPlan plan, Adapter adapter) : plan_(std::move(plan)), adapter_(std::move(adapter)) {}

  // Null unless the run is sharded.
  ShareExchange* exchange() const { return exchange_; }

  // Of a batch that may be on the host.
  BatchLoss loss_of(const Batch& batch, Pass pass) const;

 private:
  // Drops the models first, since two copies may not fit.
  virtual void load(LoadedWeights& loaded) = 0;
  virtual BatchLoss batch_loss(const Batch& on_device, const Pass& pass) const = 0;

  RunPlan plan_;
  Adapter adapter_;
  ShareExchange* exchange_ = nullptr;
  NamedTensors tensors_;
  NamedStores stores_;
  std::shared_ptr<HalfCopies::Recipes> recipes_ = std::make_shared<HalfCopies::Recipes>();
};

}  // namespace halftune
