#pragma once

#include "export/model_guard.h"
#include "tasks/job.h"
#include "tasks/text/text_examples.h"

namespace halftune {

// A LoRA on a language model, or the model's own weights.
class TextJob final : public Job {
 public:
  explicit TextJob(Settings project_settings, const std::stop_token& stop = {});

  const BatchPlan& batches() const override { return examples.batches(); }
  Shape weight_shape(const std::string& layer) const override {
    return model.stored_tensor(layer + ".weight").shape;
  }
  Fingerprints fingerprints() const override;
  TensorTable tuned_tensors() const override;
  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  bool gradients_pass_through(const std::string& /*component*/, const Adapter& /*adapter*/) const override {
    return true;
  }
  std::unique_ptr<Task> task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const override;
  PrecisionPlan precision_plan(const PrecisionSettings& precision) const override {
    return model.plan_precision(precision);
  }
  RunCosts passes(const Settings& tried, const RunPlan& plan, const Adapter& adapter) const override;
  PreviewCosts preview_costs(const RunPlan& plan, const Adapter& adapter) const override;
  std::int64_t input_size() const override;
  std::int64_t preview_bytes() const override;
  std::int64_t cache_bytes(const RunPlan& /*plan*/, const NamedTensors& /*trainables*/) const override {
    return 0;
  }
  std::int64_t export_bytes(const Adapter& adapter) const override;
  std::int64_t reference_bytes(const Adapter& adapter) const override {
    return keeps_reference() ? total_bytes(adapter.tensors()) : 0;
  }

  bool tunes_whole_model() const { return settings.task == TaskKind::full; }
  // Whether preferences are measured against a copy of the first adapter, rather than against none.
  bool keeps_reference() const;
  std::vector<std::string> preview_prompts() const;
  // What that batch of this run is padded to, where steps are replayed.
  TextShape padded_shape(const TextShape& batch) const;

  TextModel model;
  ModelGuard guard;
  TextExamples examples;
  std::optional<ChatFormat> preview_format;  // unset: previews go on with their prompts

 private:
  std::vector<std::string> own_warnings() const override;
  void describe(CheckReport& report) const override;

  struct BatchShapes {
    TextShape longest;              // of the batches as they are
    std::vector<TextShape> padded;  // one holds nearly every batch
  };
  const BatchShapes& batch_shapes() const;

  mutable std::optional<BatchShapes> batch_shapes_;  // once they have been looked for
};

}  // namespace halftune
