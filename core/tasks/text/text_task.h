#pragma once

#include "tasks/losses.h"
#include "tasks/text/text_job.h"

namespace halftune {

// Trains a language model, or a LoRA on it. A subclass brings the loss. The job must outlive it.
class TextTask : public ModelTask {
 public:
  TextTask(const TextJob& text_job, RunPlan plan, Adapter adapter, ExportRecipe recipe)
      : ModelTask(std::move(plan), std::move(adapter)), job_(text_job), recipe_(std::move(recipe)) {}

  void prepare(Channel& channel) final;
  std::int64_t part_count(std::int64_t step) const final;
  PartInputs inputs(const PartRequest& request, Channel& channel) final;
  void verify_files() const final { job_.guard.verify(); }
  bool holds_examples_out() const final { return !job_.examples.corpus().held_out.empty(); }
  std::optional<TrialLosses> verify_result(const NamedTensors& values, Channel& channel) final;
  void preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
               Channel& channel) const final;
  std::size_t preview_count() const final { return job_.preview_prompts().size(); }
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const final;

 protected:
  // Is told how much of some work is done, before each piece of it.
  using Tell = std::function<void(std::int64_t done, std::int64_t total)>;
  // Reports the activity, and throws Interrupted if the run is stopping.
  static Tell telling(const char* activity, Channel& channel);

  struct MeanLoss {
    double loss = 0;
    at::Tensor pair_sums;  // on the host, if the batches have them
  };
  MeanLoss mean_loss(const std::vector<TextBatch>& batches, const Adapter* weights, const Tell& tell,
                     Channel& channel);

  // What a step's batch of those texts is padded to, if anything.
  std::optional<TextShape> padded_shape(const TextBatch& texts) const;

  const TextJob& job() const { return job_; }
  const LanguageModel& model() const { return *model_; }
  void load(LoadedWeights& loaded) override;

 private:
  // How much the texts weigh in a mean, however they are cut into batches.
  virtual std::int64_t weight_of(const TextBatch& texts) const = 0;
  virtual Batch batch_of(const TextBatch& texts, const std::optional<TextShape>& padded, double dropout,
                         Channel& channel) = 0;
  // The mean loss before any training.
  virtual double untrained_loss(const std::vector<TextBatch>& batches, const Tell& tell,
                                Channel& channel) = 0;

  const TextJob& job_;
  ExportRecipe recipe_;
  std::unique_ptr<LanguageModel> model_;
  mutable std::vector<std::string> base_texts_;  // for each prompt: the frozen model always writes the same
  struct {
    std::int64_t step = 0;
    std::vector<TextBatch> parts;
    std::int64_t weight = 0;
  } current_;
};

}  // namespace halftune
