#pragma once

#include <optional>
#include <span>

#include "tasks/images/example_maker.h"
#include "tasks/images/likeness/preview_scorer.h"

namespace halftune {

// Lowers the denoising loss of an image model, whatever its family and whatever the adapter holds: updates to
// layers, a ControlNet, an embedding or the model's own weights. The job must outlive it.
class ImageTask final : public ModelTask {
 public:
  ImageTask(const ImageJob& job, const RunPlan& plan, Adapter adapter, ExportRecipe recipe);

  void prepare(Channel& channel) override;
  NamedTensors frozen_tensors() const override;
  std::int64_t part_count(std::int64_t step) const override;
  PartInputs inputs(const PartRequest& request, Channel& channel) override;
  void expect(const PartRequest& request) override;
  void verify_files() const override { job_.guard.verify(); }
  bool holds_examples_out() const override { return !job_.examples.held_out().empty(); }
  std::optional<Validation> validate(const NamedTensors& values, Channel& channel) override;
  std::optional<TrialLosses> verify_result(const NamedTensors& values, Channel& channel) override;
  void preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
               Channel& channel) const override;
  std::size_t preview_count() const override { return job_.preview_prompts().size(); }
  void start_scoring(Channel& channel) override { scorer_.emplace(job_, channel); }
  StepScore score_of_step(std::int64_t step, const OutputFolder& output, Channel& channel) override {
    return scorer_ ? scorer_->score_of_step(step, output, channel) : StepScore();
  }
  std::optional<PreviewPlan> preview_plan() const override { return preview_plan_; }
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const override;

 private:
  void load(LoadedWeights& loaded) override;
  BatchLoss batch_loss(const Batch& batch, const Pass& pass) const override;

  ModelLoader loader() const;
  bool encodes_text() const { return captions_ == CaptionEncoding::in_steps; }
  // Unless that part's varying captions are held, encodes them with those of the parts that follow.
  void encode_captions_ahead(PartRequest request, Channel& channel);
  // The examples must have one shape and one length of text.
  Batch batch_of(std::span<const NoisedExample> examples, Channel& channel);
  Condition preview_condition(const std::string& text, const Pass& pass) const;
  using Judge = std::function<BatchLoss(const NoisedExample&)>;
  Judge model_with(const Adapter* weights, Channel& channel);
  double fixed_loss(std::span<const ExampleImage> images, std::int64_t timesteps, const Judge& judge,
                    Channel& channel);

  const ImageJob& job_;
  InputEncoder encoder_;
  ExampleMaker maker_;
  ExportRecipe recipe_;
  CaptionEncoding captions_;
  mutable PreviewPlan preview_plan_;  // the last that fitted
  mutable std::optional<PreviewScorer> scorer_;
  std::optional<Denoiser> denoiser_;
  FrozenAdapter training_adapter_;
  std::vector<Image> preview_sources_;  // controls or references, as they are shown
  std::vector<at::Tensor> preview_references_;
  std::map<std::string, Condition> frozen_preview_conditions_;
};

}  // namespace halftune
