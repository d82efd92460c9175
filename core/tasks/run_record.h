#pragma once

#include <nlohmann/json.hpp>

#include "project/settings.h"
#include "run/channel.h"
#include "run/output_folder.h"
#include "tasks/data_changes.h"
#include "train/checkpoint.h"
#include "train/run_plan.h"

// What a checkpoint remembers of its run, and the rules for going on from it.
namespace halftune {

struct RunRecord {
  Settings settings;
  std::string model_fingerprint;
  std::string data_fingerprint;
  std::map<std::int64_t, RunPlan> plans;  // by the step after which each applies
  nlohmann::json task;
  std::vector<DataEntry> data_entries;
  std::string held_out_fingerprint;

  const RunPlan& plan() const { return plans.rbegin()->second; }
};

nlohmann::json record_json(const RunRecord& record);
RunRecord record_from(const nlohmann::json& json);

// The newest checkpoint that is whole; unset if there are none at all. Warns of each damaged one.
std::optional<Checkpoint> newest_checkpoint(const OutputFolder& output,
                                            const std::function<void(std::string)>& warn);

// Gives `fresh` the checkpoint's plans and automatic choices, reports what else differs, and takes from the
// checkpoint what no longer holds. Throws InputError if the run cannot go on with these settings or this
// model.
RunRecord continued(RunRecord fresh, Checkpoint& checkpoint, Channel& channel);

}  // namespace halftune
