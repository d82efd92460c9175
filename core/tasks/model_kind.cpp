#include "tasks/model_kind.h"

#include "export/export_recipe.h"
#include "hub/hub_models.h"
#include "tasks/images/methods.h"
#include "tasks/text/model_folder.h"
#include "tasks/text/text_export.h"
#include "tasks/text/text_job.h"

namespace halftune {
namespace {

std::unique_ptr<Job> open_image_job(const Settings& settings, const std::stop_token& stop) {
  switch (settings.task) {
    case TaskKind::controlnet:
      return open_controlnet_job(settings, stop);
    case TaskKind::embedding:
      return open_embedding_job(settings, stop);
    case TaskKind::full:
      return open_full_job(settings, stop);
    case TaskKind::lora:
    case TaskKind::dpo:
      break;
  }
  return open_lora_job(settings, stop);
}

ModelSummary describe_image_model(const ModelSettings& settings) {
  try {
    return open_image_model(settings)->summary;
  } catch (const InputError&) {
    const ModelSettings local = with_local_paths(settings);
    const ModelFiles files = model_files(local.path);
    const ModelChoices choices{settings.path, local.text_encoder, local.vae, settings.variant};
    if (auto summary = detect_family(files, Medium::images).summarise_incomplete(files, choices))
      return *std::move(summary);
    throw;
  }
}

// What did not train comes from it.
std::unique_ptr<StoredImageModel> base_of_run(const ModelSettings& settings, const RunRecord& record) {
  auto model = open_image_model(settings, record.fingerprints.model);
  if (model_fingerprint(model->summary, model->components) == record.fingerprints.model) return model;
  throw InputError(settings.path.string(), ": is not the model that this run tuned, or is read with another ",
                   "prediction type. Give [model] the values that the run had; its model.path was ",
                   record.settings.model.path.string(), ".");
}

void export_saved_image(const SavedResult& result, const Settings& settings, const fs::path& path) {
  const TaskKind task = result.record.settings.task;
  const auto base = task == TaskKind::full ? base_of_run(settings.model, result.record) : nullptr;
  export_image_result(task,
                      {result.values, result.record.task.get<ExportRecipe>(), settings.output, result.step},
                      base.get(), path);
}

std::unique_ptr<Job> open_text_job(const Settings& settings, const std::stop_token& stop) {
  return std::make_unique<TextJob>(settings, stop);
}

void export_saved_text(const SavedResult& result, const Settings& settings, const fs::path& path) {
  const auto recipe = result.record.task.get<ExportRecipe>();
  if (result.record.settings.task == TaskKind::full) {
    ModelSettings as_trained = settings.model;
    as_trained.chat_template = result.record.settings.model.chat_template;
    const TextModel base(as_trained);
    if (base.fingerprint() != result.record.fingerprints.model) {
      throw InputError(settings.model.path.string(),
                       ": is not the model that this run tuned. Set model.path to ",
                       result.record.settings.model.path.string(), ", or to a copy of it.");
    }
    return export_tuned_text_model(base, result.values, recipe, settings.output, result.step, path);
  }
  export_text_lora(lora_modules(result.values, recipe), recipe, settings.output, result.step, path);
}

}  // namespace

void export_image_result(TaskKind task, const TrainedResult& result, const StoredImageModel* base,
                         const fs::path& path) {
  switch (task) {
    case TaskKind::lora:
    case TaskKind::dpo:
      return export_lora(lora_modules(result.values, result.recipe), result.recipe, result.output,
                         result.step, path);
    case TaskKind::controlnet:
      return export_controlnet(result, path);
    case TaskKind::embedding:
      return export_embedding(result, path);
    case TaskKind::full:
      return export_tuned_model(result, *base, path);
  }
}

const ModelKind& kind_of(Medium medium) {
  static const ModelKind images{Medium::images, describe_image_model, open_image_job,
                                sample_image,   merge_image_model,    export_saved_image};
  static const ModelKind text{
      Medium::text,     [](const ModelSettings& model) { return TextModel(model).summary(); },
      open_text_job,    sample_text,
      merge_text_model, export_saved_text};
  return medium == Medium::text ? text : images;
}

const ModelKind& kind_of(const ModelSettings& model) {
  return kind_of(is_transformers_model(local_model_path(model)) ? Medium::text : Medium::images);
}

}  // namespace halftune
