#pragma once

#include <optional>
#include <span>

#include "tasks/diffusion/example_maker.h"
#include "tasks/diffusion/lora_export.h"
#include "train/task.h"

namespace halftune {

// Trains a LoRA on a frozen Stable Diffusion model. The job must outlive it.
class LoraTask final : public Task {
 public:
  LoraTask(const LoraJob& job, const RunPlan& plan, Adapter adapter, ExportRecipe recipe);

  void prepare(Channel& channel) override;
  void reload(const PrecisionPlan& precision) override;
  Trainables trainables() const override { return Trainables(adapter_.tensors()); }
  NamedTensors frozen_tensors() const override;
  std::int64_t part_count(std::int64_t step) const override;
  PartLoss loss(const PartRequest& request, Channel& channel) override;
  void verify_files() const override { job_.guard.verify(); }
  std::optional<Validation> validate(const NamedTensors& values, Channel& channel) override;
  void verify_result(const NamedTensors& values, Channel& channel) override;
  void preview(const NamedTensors& values, std::int64_t step, Channel& channel) const override;
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const override;

 private:
  bool trains_text() const;
  bool encodes_text_live() const { return trains_text() || maker_.captions_vary(); }
  void unload_idle_encoders();
  std::vector<std::string> preview_prompts() const;
  UNetCondition preview_condition(const std::string& text) const;
  // The examples must have one shape and one caption length.
  DenoisingLoss denoise(std::span<const NoisedExample> examples, const Pass& pass, Channel& channel);
  using Judge = std::function<DenoisingLoss(const NoisedExample&)>;
  Judge model_with(const Adapter* adapter, Channel& channel);
  double fixed_loss(std::span<const CaptionedPicture> pictures, std::int64_t looks, const Judge& judge,
                    Channel& channel);

  const LoraJob& job_;
  bool recompute_;
  ModelLoader loader_;
  Objective objective_;
  InputEncoder inputs_;
  ExampleMaker maker_;
  Adapter adapter_;
  ExportRecipe recipe_;
  std::optional<UNet> unet_;
  TextEncoders text_encoders_;  // only while captions are encoded live
  std::map<std::string, TokenIds> preview_tokens_;
  std::map<std::string, UNetCondition> frozen_preview_conditions_;
};

}  // namespace halftune
