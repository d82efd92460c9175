#pragma once

#include "tasks/text/reference_scores.h"
#include "tasks/text/text_task.h"

namespace halftune {

// DPO: makes each pair's chosen reply likelier, and its rejected one less likely, than they are under the
// reference. That is the model as the run began. Each pair weighs the same.
class PreferenceTask final : public TextTask {
 public:
  PreferenceTask(const TextJob& text_job, RunPlan plan, Adapter adapter, ExportRecipe recipe);

  void prepare_steps(const StepsAhead& steps, Channel& channel) override;
  NamedTensors reference() const override { return reference_; }
  void restore_reference(const TensorTable& values) override;
  std::optional<Validation> validate(const NamedTensors& values, Channel& channel) override;

 private:
  void load(LoadedWeights& loaded) override;
  std::int64_t weight_of(const TextBatch& texts) const override { return std::ssize(texts.examples) / 2; }
  Batch batch_of(const TextBatch& texts, const std::optional<TextShape>& padded, double dropout,
                 Channel& channel) override;
  BatchLoss batch_loss(const Batch& batch, const Pass& pass) const override;
  double untrained_loss(const std::vector<TextBatch>& batches, const Tell& tell, Channel& channel) override;

  Batch pairs_of(const TextBatch& texts, const std::optional<TextShape>& padded, double dropout,
                 std::vector<float> reference_scores) const;
  // Of all but the texts that the reference's scores depend on.
  std::string reference_fingerprint() const;
  // Does nothing for those that have their scores.
  void score(std::span<const TextBatch> batches, const Tell& tell, Channel& channel);

  NamedTensors reference_;  // on the host; empty if it is the model alone
  ReferenceScores scores_;
};

}  // namespace halftune
