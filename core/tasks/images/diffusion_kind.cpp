#include "tasks/images/diffusion_kind.h"

#include "tasks/images/controlnet_job.h"
#include "tasks/images/embedding_job.h"
#include "tasks/images/full_job.h"
#include "tasks/images/lora_job.h"
#include "tasks/images/merge.h"
#include "tasks/images/result_export.h"
#include "tasks/images/sample.h"

namespace halftune {
namespace {

ModelSummary describe_diffusion_model(const ModelSettings& settings) {
  const DiffusionModel model = open_model(settings);
  take_inventory(model);
  return summary_of(model);
}

std::unique_ptr<Job> open_diffusion_job(const Settings& settings, const std::stop_token& stop) {
  switch (settings.task) {
    case TaskKind::controlnet:
      return std::make_unique<ControlNetJob>(settings, stop);
    case TaskKind::embedding:
      return std::make_unique<EmbeddingJob>(settings, stop);
    case TaskKind::full:
      return std::make_unique<FullJob>(settings, stop);
    case TaskKind::lora:
      break;
  }
  return std::make_unique<LoraJob>(settings, stop);
}

// What did not train comes from it.
DiffusionModel base_of_run(const ModelSettings& settings, const RunRecord& record) {
  DiffusionModel model = open_model(settings, record.fingerprints.model);
  if (model_fingerprint(model) != record.fingerprints.model) {
    throw InputError(settings.path.string(),
                     ": is not the model that this run tuned, or is read with another ",
                     "prediction type. Give [model] the values that the run had; its model.path was ",
                     record.settings.model.path.string(), ".");
  }
  return model;
}

void export_saved_diffusion(const SavedResult& result, const Settings& settings, const fs::path& path) {
  const RunRecord& record = result.record;
  export_diffusion_result(
      record.settings.task, result.values, record.task.get<ExportRecipe>(),
      [&] { return base_of_run(settings.model, record); }, settings.output, result.step, path);
}

}  // namespace

const ModelKind diffusion_kind = {.medium = Medium::images,
                                  .recognises = [](const ModelSettings& /*model*/) { return true; },
                                  .trained = [](const RunRecord& /*record*/) { return true; },
                                  .describe = describe_diffusion_model,
                                  .open_job = open_diffusion_job,
                                  .sample = sample_image,
                                  .merge = merge_diffusion_model,
                                  .export_saved = export_saved_diffusion};

}  // namespace halftune
