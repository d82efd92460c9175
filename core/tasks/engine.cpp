#include "tasks/engine.h"

#include <utility>

#include "formats/language_model.h"
#include "hub/hub_models.h"
#include "nn/device.h"
#include "tasks/diffusion/lora_job.h"
#include "tasks/diffusion/sample.h"
#include "tasks/step_export.h"
#include "tasks/training_run.h"

namespace halftune {
namespace {

template <typename Work>
auto plainly(const Work& work) {
  decltype(work()) result;
  with_plain_errors([&] { result = work(); });
  return result;
}

void download_for(const ModelSettings& model, Channel& channel) {
  download_models(
      model, [&](ProgressEvent event) { channel.report(std::move(event)); }, channel.stop_token());
}

class TorchEngine final : public Engine {
 public:
  Medium medium(const Settings& settings) const override {
    try {
      return is_transformers_model(with_local_paths({settings.model.path}).path) ? Medium::text
                                                                                 : Medium::pictures;
    } catch (const std::runtime_error&) {
      return Medium::pictures;
    }
  }

  ModelSummary describe(const ModelSettings& settings) const override {
    return plainly([&] {
      const DiffusionModel model = open_model(settings);
      take_inventory(model);
      return summary_of(model);
    });
  }

  CheckReport check(const Project& project, const std::stop_token& stop) const override {
    // The studio checks after every edit, so a check never starts a download.
    CheckReport waiting;
    for (const fs::path& id : pending_downloads(project.settings.model)) {
      waiting.warnings.push_back(
          concat(id.string(), ": is not on this machine, and will be downloaded from ",
                 "Hugging Face when training starts. Until then, nothing else is checked."));
    }
    if (!waiting.warnings.empty()) return waiting;
    return plainly([&] { return check_project(project, stop); });
  }

  FinishedEvent train(const TrainRequest& request, Channel& channel) const override {
    download_for(request.project.settings.model, channel);
    return plainly([&] { return train_project(request, channel); });
  }

  void sample(const SampleRequest& request, Channel& channel) const override {
    download_for(request.model, channel);
    with_plain_errors([&] { sample_picture(request, channel); });
  }

  fs::path export_adapter(const ExportRequest& request) const override {
    return plainly([&] { return export_step(request); });
  }
};

}  // namespace

std::unique_ptr<Engine> make_engine() {
  start_tensor_runtime();
  return std::make_unique<TorchEngine>();
}

}  // namespace halftune
