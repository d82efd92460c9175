#pragma once

#include "run/engine.h"
#include "tasks/data_changes.h"
#include "tasks/diffusion/examples.h"
#include "tasks/diffusion/model_guard.h"
#include "train/run_plan.h"

namespace halftune {

// A project's model and pictures, opened and checked, with no weights loaded.
struct LoraJob {
  explicit LoraJob(Settings project_settings, const std::stop_token& stop = {});

  std::int64_t steps() const;
  std::vector<std::string> warnings() const;

  // Resolves every automatic choice.
  RunPlan plan() const;

  // Tells this model from others, wherever its file lies.
  std::string model_fingerprint() const;
  std::vector<DataEntry> data_entries() const;

  Settings settings;
  DiffusionModel model;
  ModelGuard guard;
  ModelInventory inventory;
  Examples examples;
};

ModelSummary summary_of(const DiffusionModel& model);
CheckReport check_job(const LoraJob& job);

}  // namespace halftune
