#pragma once

#include "tasks/images/image_job.h"

namespace halftune {

// Every weight of the UNet, and of the text encoders if asked.
class FullJob final : public ImageJob {
 public:
  explicit FullJob(Settings project_settings, const std::stop_token& stop = {});

  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  std::int64_t export_bytes(const Adapter& adapter) const override;
  void require_changed(const Adapter& adapter) const override;

 private:
  // By full path.
  TensorTable tuned_tensors() const;

  // Throws InputError for a tensor that does not train, and would keep the result from being written.
  void require_writable_rest(const TensorTable& tuned) const;
};

}  // namespace halftune
