#pragma once

#include <optional>
#include <span>

#include "tasks/images/controls.h"
#include "tasks/images/example_maker.h"
#include "train/task.h"

namespace halftune {

// Lowers the denoising loss of a Stable Diffusion model, whatever the adapter holds: LoRA matrices, a
// ControlNet, an embedding or the model's own weights. The job must outlive it.
class ImageTask final : public Task {
 public:
  ImageTask(const ImageJob& job, const RunPlan& plan, Adapter adapter, ExportRecipe recipe);

  void prepare(Channel& channel) override;
  void reload(const PrecisionPlan& precision) override;
  void use_memory_plan(const MemoryPlan& memory) override;
  Trainables trainables() const override { return Trainables(adapter_.tensors()); }
  NamedTensors frozen_tensors() const override;
  NamedStores stores() const override;
  std::int64_t part_count(std::int64_t step) const override;
  PartLoss loss(const PartRequest& request, Channel& channel) override;
  void expect(const PartRequest& request) override;
  void verify_files() const override { job_.guard.verify(); }
  std::optional<Validation> validate(const NamedTensors& values, Channel& channel) override;
  void verify_result(const NamedTensors& values, Channel& channel) override;
  void preview(const NamedTensors& values, std::int64_t step, RunFolder& folder,
               Channel& channel) const override;
  std::size_t preview_count() const override { return job_.preview_prompts().size(); }
  std::optional<PreviewPlan> preview_plan() const override { return preview_plan_; }
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const override;

 private:
  bool encodes_text_live() const { return trains_text_ || maker_.captions_vary(); }
  void unload_idle_encoders();
  Steering steering(const at::Tensor& controls) const {
    return {controlnet_ ? &*controlnet_ : nullptr, controls};
  }
  UNetCondition preview_condition(const std::string& text, const Pass& pass) const;
  // The examples must have one shape and one caption length.
  DenoisingLoss denoise(std::span<const NoisedExample> examples, const Pass& pass, Channel& channel);
  using Judge = std::function<DenoisingLoss(const NoisedExample&)>;
  Judge model_with(const Adapter* adapter, Channel& channel);
  double fixed_loss(std::span<const CaptionedImage> images, std::int64_t looks, const Judge& judge,
                    Channel& channel);

  const ImageJob& job_;
  BlockSet recomputed_;
  ModelLoader loader_;
  Objective objective_;
  InputEncoder inputs_;
  ExampleMaker maker_;
  Adapter adapter_;
  ExportRecipe recipe_;
  bool trains_text_;
  mutable PreviewPlan preview_plan_;  // the last that fitted
  std::optional<UNet> unet_;
  std::optional<ControlNet> controlnet_;
  TextEncoders text_encoders_;  // only while captions are encoded live
  std::vector<Image> preview_controls_;
  std::map<std::string, UNetCondition> frozen_preview_conditions_;
};

}  // namespace halftune
