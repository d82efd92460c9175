#pragma once

#include "tasks/diffusion/input_encoder.h"
#include "tasks/diffusion/lora_export.h"
#include "tasks/diffusion/lora_job.h"
#include "tasks/diffusion/noise_schedule.h"
#include "train/task.h"

namespace halftune {

// One picture as one step sees it. Tensors are fp32 on the CPU.
struct NoisedExample {
  const CaptionedPicture& picture;
  at::Tensor latents;
  at::Tensor noise;
  std::int64_t timestep = 0;
};

// Trains a LoRA on a frozen Stable Diffusion model. The job must outlive it.
class LoraTask final : public Task {
 public:
  LoraTask(const LoraJob& job, const RunPlan& plan, Adapter adapter, ExportRecipe recipe);

  void prepare(Channel& channel) override;
  Trainables trainables() const override { return Trainables(adapter_.tensors()); }
  NamedTensors frozen_tensors() const override;
  std::int64_t part_count(std::int64_t step) const override;
  PartLoss loss(std::int64_t step, std::int64_t part, Channel& channel) override;
  void preview(std::int64_t step, Channel& channel) const override;
  void export_to(const fs::path& path, std::int64_t step) const override;

  NoisedExample example(const Draw& draw, Channel& channel);

 private:
  bool trains_text() const;
  std::vector<std::string> preview_prompts() const;
  UNetCondition preview_condition(const std::string& text) const;
  UNetCondition training_condition(const std::vector<NoisedExample>& examples, const Pass& pass,
                                   Channel& channel);

  const LoraJob& job_;
  bool recompute_;
  ModelLoader loader_;
  NoiseSchedule schedule_;
  InputEncoder inputs_;
  Adapter adapter_;
  ExportRecipe recipe_;
  std::optional<UNet> unet_;
  TextEncoders text_encoders_;  // only while they train
  std::map<std::string, TokenIds> preview_tokens_;
  std::map<std::string, UNetCondition> frozen_preview_conditions_;
};

}  // namespace halftune
