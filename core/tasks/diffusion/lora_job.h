#pragma once

#include "tasks/diffusion/examples.h"
#include "tasks/job.h"
#include "tasks/model_guard.h"

namespace halftune {

// A LoRA on a Stable Diffusion model.
class LoraJob final : public Job {
 public:
  explicit LoraJob(Settings project_settings, const std::stop_token& stop = {});

  const BatchPlan& batches() const override { return examples.batches(); }
  const NamedTensors& shapes() const override { return inventory.tensors; }
  Fingerprints fingerprints() const override;
  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  bool gradients_pass_through(const std::string& component, const Adapter& adapter) const override {
    return component == "unet" || adapter.adapts(component);
  }
  std::unique_ptr<Task> task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const override;
  std::int64_t preview_bytes() const override;
  std::int64_t cache_bytes(const RunPlan& plan) const override;

  DiffusionModel model;
  ModelGuard guard;
  ModelInventory inventory;
  Examples examples;

 private:
  std::vector<std::string> own_warnings() const override;
  PrecisionPlan precision_plan() const override {
    return plan_precision(model, inventory, settings.precision);
  }
  std::int64_t bytes_without_recompute(const PrecisionPlan& precision) const override;
  void describe(CheckReport& report) const override;
};

ModelSummary summary_of(const DiffusionModel& model);

}  // namespace halftune
