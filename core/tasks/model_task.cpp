#include "tasks/model_task.h"

#include <ATen/ATen.h>

#include "device/transfer.h"

namespace halftune {

Batch uploaded(Batch batch, at::Device device) {
  for (at::Tensor* tensor : batch.all_tensors()) *tensor = uploaded(*tensor, device);
  return batch;
}

void ModelTask::reload(const PrecisionPlan& precision) {
  plan_.precision = precision;
  tensors_.clear();
  stores_.clear();
  recipes_->clear();
  LoadedWeights loaded;
  load(loaded);
  tensors_ = loaded.tensors();
  stores_ = loaded.stores();
  verify_files();
}

void ModelTask::use_memory_plan(const MemoryPlan& memory) {
  if (std::exchange(plan_.memory, memory).offloaded != memory.offloaded) reload(plan_.precision);
}

NamedTensors ModelTask::frozen_tensors() const {
  NamedTensors tensors = tensors_;
  std::erase_if(tensors, [&](const auto& entry) { return adapter_.tuned().contains(entry.first); });
  return tensors;
}

BatchLoss ModelTask::loss_of(const Batch& batch, Pass pass) const {
  const Batch on_device = uploaded(batch, plan_.device);
  pass.dropout = on_device.dropout;
  return batch_loss(on_device, pass);
}

PartLoss ModelTask::loss(const PartRequest& request, const PartInputs& inputs) {
  std::vector<at::Tensor> weighted;
  std::vector<at::Tensor> errors;
  at::Tensor pair_sums;
  Pass pass = request.pass(adapter_, plan_.memory.recomputed);
  pass.copies = std::make_shared<HalfCopies>(recipes_);
  for (const Batch& batch : inputs.batches) {
    const BatchLoss one = loss_of(batch, pass);
    weighted.push_back(one.weighted);
    if (one.errors.defined()) errors.push_back(one.errors);
    pair_sums = pair_sums.defined() ? pair_sums + one.pair_sums : one.pair_sums;
  }
  return {.share = at::cat(weighted).sum() / uploaded(inputs.divisor, plan_.device),
          .examples = inputs.examples,
          .errors = errors.empty() ? at::Tensor() : at::cat(errors),
          .tokens = inputs.tokens,
          .pair_sums = pair_sums};
}

}  // namespace halftune
