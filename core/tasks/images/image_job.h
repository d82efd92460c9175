#pragma once

#include "export/model_guard.h"
#include "tasks/images/examples.h"
#include "tasks/job.h"

namespace halftune {

// Training on a Stable Diffusion model. A subclass says what trains, what it starts as, and what its
// export needs to know.
class ImageJob : public Job {
 public:
  const BatchPlan& batches() const final { return examples.batches(); }
  const NamedTensors& shapes() const final { return inventory.tensors; }
  Fingerprints fingerprints() const final;
  bool lacks_data() const final { return examples.lacks_regularization_images(); }
  void make_missing_data(Channel& channel) const final;
  bool gradients_pass_through(const std::string& component, const Adapter& adapter) const final {
    return component == "unet" || adapter.adapts(component);
  }
  std::unique_ptr<Task> task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const final;
  PrecisionPlan precision_plan(const PrecisionSettings& precision) const final {
    return plan_precision(model, inventory, precision);
  }
  RunCosts passes(const Settings& tried, const RunPlan& plan, const Adapter& adapter) const final;
  PreviewCosts preview_costs(const RunPlan& plan, const Adapter& adapter) const final;
  std::int64_t input_size() const final;
  std::int64_t preview_bytes() const final;
  std::int64_t cache_bytes(const RunPlan& plan, const NamedTensors& trainables) const final;

  bool takes_controls() const { return settings.task == TaskKind::controlnet; }
  std::vector<std::string> preview_prompts() const;

  // Throws RunError if the export would change nothing.
  virtual void require_changed(const Adapter& adapter) const = 0;

  DiffusionModel model;
  ModelGuard guard;
  ModelInventory inventory;
  CaptionTokenizer tokenizer;
  Examples examples;

 protected:
  ImageJob(Settings project_settings, const std::stop_token& stop, NewWord word = {});

 private:
  virtual std::vector<std::string> method_warnings() const { return {}; }

  std::vector<std::string> own_warnings() const final;
  void describe(CheckReport& report) const final;
};

// A continued LoRA may, whatever adapter.text_encoder says.
bool trains_text_encoder(const NamedTensors& trainables);

ModelSummary summary_of(const DiffusionModel& model);

}  // namespace halftune
