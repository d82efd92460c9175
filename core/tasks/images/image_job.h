#pragma once

#include "export/model_guard.h"
#include "tasks/images/examples.h"
#include "tasks/images/model_loader.h"
#include "tasks/job.h"

namespace halftune {

// Training on an image model. A subclass says what trains, what it starts as, and what its export needs to
// know.
class ImageJob : public Job {
  std::unique_ptr<StoredImageModel> opened_;

 public:
  const BatchPlan& batches() const final { return examples.batches(); }
  Shape weight_shape(const std::string& layer) const final { return model.layer_shape(layer); }
  Fingerprints fingerprints() const final;
  bool lacks_data() const final { return examples.lacks_regularization_images(); }
  void make_missing_data(Channel& channel) const final;
  bool gradients_pass_through(const std::string& component, const Adapter& adapter) const final {
    return component == model.components.front().name || adapter.adapts(component);
  }
  std::unique_ptr<Task> task(const RunPlan& plan, Adapter adapter, ExportRecipe recipe) const final;
  PrecisionPlan precision_plan(const PrecisionSettings& precision) const final {
    return plan_precision(model, precision);
  }
  RunCosts passes(const Settings& tried, const RunPlan& plan, const Adapter& adapter) const final;
  PreviewCosts preview_costs(const RunPlan& plan, const Adapter& adapter) const final;
  Scoring scoring() const final;
  std::int64_t input_size() const final;
  std::int64_t preview_bytes() const final;
  std::int64_t cache_bytes(const RunPlan& plan, const NamedTensors& trainables) const final;

  bool takes_controls() const { return settings.task == TaskKind::controlnet; }
  std::vector<std::string> preview_prompts() const;

  // Throws RunError if the export would change nothing.
  virtual void require_changed(const Adapter& adapter) const = 0;

  StoredImageModel& model = *opened_;
  ModelGuard guard;
  FrozenAdapter training_adapter;  // on the host
  CaptionTokenizer tokenizer;
  Examples examples;
  std::vector<ExampleImage> previewed_edits;  // one for each prompt, or none

 protected:
  // The word is put into every trigger that lacks it, since a caption without it would teach nothing.
  ImageJob(Settings project_settings, const std::stop_token& stop, NewWord word = {});

 private:
  std::unique_ptr<StoredImageModel> open_model();
  virtual std::vector<std::string> method_warnings() const { return {}; }

  std::vector<std::string> own_warnings() const final;
  void describe(CheckReport& report) const final;
};

}  // namespace halftune
