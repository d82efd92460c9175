#pragma once

#include "tasks/job.h"

namespace halftune {

// What a checkpoint holds of a run's result.
struct SavedResult {
  const RunRecord& record;
  NamedTensors values;  // the trainables, or their average
  std::int64_t step = 0;
};

// All that the engine asks of the tasks of one medium.
struct ModelKind {
  Medium medium;
  ModelSummary (*describe)(const ModelSettings& model);
  std::unique_ptr<Job> (*open_job)(const Settings& settings, const std::stop_token& stop);
  void (*sample)(const SampleRequest& request, Channel& channel);
  fs::path (*merge)(const MergeRequest& request, Channel& channel);
  // The settings are the present ones.
  void (*export_saved)(const SavedResult& result, const Settings& settings, const fs::path& path);
};

const ModelKind& kind_of(Medium medium);

// By the layout of its files: a language model is always a transformers folder. Throws InputError for an id
// that is not downloaded yet.
const ModelKind& kind_of(const ModelSettings& model);

// As Engine::sample_each says.
void sample_images(std::span<const SampleRequest> requests, Channel& channel,
                   const std::function<void(std::size_t)>& written);
void sample_image(const SampleRequest& given, Channel& channel);
void sample_text(const SampleRequest& request, Channel& channel);
fs::path merge_image_model(const MergeRequest& request, Channel& channel);
fs::path merge_text_model(const MergeRequest& request, Channel& channel);

}  // namespace halftune
