#pragma once

#include "tasks/images/image_job.h"

namespace halftune {

// Low-rank updates to the layers of the UNet, and of the text encoders if asked.
class LoraJob final : public ImageJob {
 public:
  explicit LoraJob(Settings project_settings, const std::stop_token& stop = {})
      : ImageJob(std::move(project_settings), stop) {}

  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  void require_changed(const Adapter& adapter) const override;

 private:
  std::vector<std::string> method_warnings() const override;
};

}  // namespace halftune
