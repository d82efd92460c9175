#pragma once

#include "tasks/text/text_job.h"

namespace halftune {

// Trains a LoRA on a frozen language model. The job must outlive it.
class TextTask final : public Task {
 public:
  TextTask(const TextJob& job, RunPlan plan, Adapter adapter, ExportRecipe recipe)
      : job_(job), plan_(std::move(plan)), adapter_(std::move(adapter)), recipe_(std::move(recipe)) {}

  void prepare(Channel& channel) override;
  void reload(const PrecisionPlan& precision) override;
  void use_memory_plan(const MemoryPlan& memory) override;
  Trainables trainables() const override { return Trainables(adapter_.tensors()); }
  NamedTensors frozen_tensors() const override { return model_->tensors(); }
  NamedStores stores() const override { return model_->stores(); }
  std::int64_t part_count(std::int64_t step) const override;
  PartLoss loss(const PartRequest& request, Channel& channel) override;
  void verify_files() const override { job_.guard.verify(); }
  std::optional<Validation> validate(const NamedTensors& values, Channel& channel) override;
  void verify_result(const NamedTensors& values, Channel& channel) override;
  void preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
               Channel& channel) const override;
  std::size_t preview_count() const override { return job_.preview_prompts().size(); }
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const override;

 private:
  at::Tensor summed_loss(const TextBatch& batch, Pass pass) const;
  // For each trained token. `before_batch` is told how many examples are done.
  double mean_loss(std::span<const TextExample> examples, const Adapter* adapter,
                   const std::function<void(std::int64_t)>& before_batch) const;

  const TextJob& job_;
  RunPlan plan_;
  Adapter adapter_;
  ExportRecipe recipe_;
  std::optional<Decoder> model_;
  mutable std::vector<std::string> base_texts_;  // for each prompt: the frozen model always writes the same
  struct {
    std::int64_t step = 0;
    std::vector<TextBatch> parts;
    std::int64_t trained = 0;  // tokens
  } current_;
};

}  // namespace halftune
