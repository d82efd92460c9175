#pragma once

#include "formats/embedding_file.h"
#include "tasks/images/image_job.h"
#include "tasks/images/lora_files.h"

// What each value of `task` trains in an image model, and how its result is written and read. Every export is
// read back, and throws RunError.
namespace halftune {

std::unique_ptr<Job> open_lora_job(const Settings& settings, const std::stop_token& stop);
std::unique_ptr<Job> open_controlnet_job(const Settings& settings, const std::stop_token& stop);
std::unique_ptr<Job> open_embedding_job(const Settings& settings, const std::stop_token& stop);
std::unique_ptr<Job> open_full_job(const Settings& settings, const std::stop_token& stop);

// Puts the file's vectors into the adapter. Throws InputError unless they fit the model.
StoredEmbedding load_embedding(const fs::path& path, const StoredImageModel& model, Adapter& adapter);

// With kohya's metadata.
ExportRecipe lora_recipe(const ImageJob& job, const RunPlan& plan, const Adapter& adapter);

struct TrainedResult {
  const NamedTensors& values;
  const ExportRecipe& recipe;
  const OutputSettings& output;
  std::int64_t step = 0;
};

void export_controlnet(const TrainedResult& result, const fs::path& path);
void export_embedding(const TrainedResult& result, const fs::path& path);
// With those values in place of the model's own. It holds one tensor at a time.
void export_tuned_model(const TrainedResult& result, const StoredImageModel& model, const fs::path& path);

// For a run, or from one of its checkpoints. Only a full fine-tune has a base.
void export_image_result(TaskKind task, const TrainedResult& result, const StoredImageModel* base,
                         const fs::path& path);

}  // namespace halftune
