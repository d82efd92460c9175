#pragma once

#include "models/llama.h"
#include "train/stepper.h"

namespace halftune {

LanguageConfig llama3_8b_config();
LanguageConfig small_language_config();

struct RandomTextOptions {
  LanguageConfig model;
  std::vector<std::int64_t> lengths;  // of a step's texts
  Precision precision = Precision::fp32;
  at::Device device = at::kCPU;
  bool recompute = false;
  double dropout = 0;
};

// A rank-16 LoRA on every projection of a language model with random weights, on random tokens. The values do
// not depend on the device.
class RandomTextTask final : public Task {
 public:
  explicit RandomTextTask(RandomTextOptions options)
      : options_(std::move(options)), adapter_(options_.device) {}

  void prepare(Channel& channel) override;
  void reload(const PrecisionPlan& precision) override;
  Trainables trainables() const override { return Trainables(adapter_.tensors()); }
  NamedTensors frozen_tensors() const override { return model_->tensors(); }
  std::int64_t part_count(std::int64_t /*step*/) const override { return 1; }
  PartLoss loss(const PartRequest& request, Channel& channel) override;
  void preview(const NamedTensors& values, std::int64_t step, Channel& channel) const override;
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const override;

  at::Tensor logits(std::int64_t step) const;
  // Of the step's tokens as one text: half of them at once, and then a few one by one.
  at::Tensor cached_logits(std::int64_t step) const;

 private:
  at::Tensor ids(std::int64_t step) const;

  RandomTextOptions options_;
  Adapter adapter_;
  std::optional<Llama> model_;
};

}  // namespace halftune
