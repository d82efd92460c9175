#pragma once

#include "tasks/losses.h"
#include "tasks/text/text_job.h"

namespace halftune {

// Trains a LoRA on a frozen language model. The job must outlive it.
class TextTask final : public ModelTask {
 public:
  TextTask(const TextJob& job, RunPlan plan, Adapter adapter, ExportRecipe recipe)
      : ModelTask(std::move(plan), std::move(adapter)), job_(job), recipe_(std::move(recipe)) {}

  void prepare(Channel& channel) override;
  std::int64_t part_count(std::int64_t step) const override;
  PartInputs inputs(const PartRequest& request, Channel& channel) override;
  void verify_files() const override { job_.guard.verify(); }
  bool holds_examples_out() const override { return !job_.examples.corpus().held_out.empty(); }
  std::optional<Validation> validate(const NamedTensors& values, Channel& channel) override;
  void verify_result(const NamedTensors& values, Channel& channel) override;
  void preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
               Channel& channel) const override;
  std::size_t preview_count() const override { return job_.preview_prompts().size(); }
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const override;

 private:
  void load(LoadedWeights& loaded) override;
  BatchLoss batch_loss(const Batch& batch, const Pass& pass) const override {
    return next_token_loss(*model_, batch, pass);
  }

  // For each trained token. `before_batch` is told how many examples are done.
  double mean_loss(std::span<const TextExample> examples, const Adapter* weights,
                   const std::function<void(std::int64_t)>& before_batch) const;

  const TextJob& job_;
  ExportRecipe recipe_;
  std::unique_ptr<LanguageModel> model_;
  mutable std::vector<std::string> base_texts_;  // for each prompt: the frozen model always writes the same
  struct {
    std::int64_t step = 0;
    std::vector<TextBatch> parts;
    std::int64_t trained = 0;  // tokens
  } current_;
};

}  // namespace halftune
