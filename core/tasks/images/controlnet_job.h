#pragma once

#include "tasks/images/image_job.h"

namespace halftune {

// A ControlNet beside the frozen UNet.
class ControlNetJob final : public ImageJob {
 public:
  explicit ControlNetJob(Settings project_settings, const std::stop_token& stop = {});

  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  void require_changed(const Adapter& adapter) const override;

 private:
  std::vector<std::string> method_warnings() const override;

  std::size_t preview_control_count_ = 0;
};

// Of the ControlNet that an adapter holds.
ControlNetConfig tuned_controlnet_config(const NamedTensors& tuned, const DiffusionModel& model);

// As open_controlnet, with its tensors accounted for too.
StoredComponent<ControlNetConfig> open_checked_controlnet(const fs::path& path, const DiffusionModel& model);

}  // namespace halftune
