#pragma once

#include "models/unet.h"
#include "train/stepper.h"

namespace halftune {

UNetConfig sdxl_unet_config();
UNetConfig small_unet_config();

StepOptions usual_step(Precision precision);

// A rank-16 module, with neither matrix zero, for each layer whose weight's name holds that part.
void add_random_modules(Adapter& adapter, const NamedTensors& weights, std::string_view part);

struct RandomTaskOptions {
  UNetConfig unet;
  std::int64_t latent_side = 0;
  Precision precision = Precision::fp32;
  at::Device device = at::kCPU;
  bool recompute = false;
  bool adapt_every_layer = false;  // otherwise attention only
};

// A rank-16 LoRA on a UNet with random weights and generated inputs. The values do not depend on the device.
class RandomTask final : public Task {
 public:
  explicit RandomTask(RandomTaskOptions options) : options_(std::move(options)), adapter_(options_.device) {}

  void prepare(Channel& channel) override;
  void reload(const PrecisionPlan& precision) override;
  Trainables trainables() const override { return Trainables(adapter_.tensors()); }
  NamedTensors frozen_tensors() const override { return unet_->tensors(); }
  std::int64_t part_count(std::int64_t /*step*/) const override { return 1; }
  PartLoss loss(const PartRequest& request, Channel& channel) override;
  void preview(const NamedTensors& values, std::int64_t step, Channel& channel) const override;
  void export_to(const NamedTensors& values, const fs::path& path, std::int64_t step) const override;

  at::Tensor prediction(std::int64_t step, RangeWatch* watch = nullptr, bool with_adapter = true) const;

 private:
  RandomTaskOptions options_;
  Adapter adapter_;
  std::optional<UNet> unet_;
};

}  // namespace halftune
