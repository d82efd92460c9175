#pragma once

#include <nlohmann/json.hpp>

#include "project/settings.h"
#include "run/channel.h"
#include "run/output_folder.h"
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

  const RunPlan& plan() const { return plans.rbegin()->second; }
};

nlohmann::json record_json(const RunRecord& record);
RunRecord record_from(const nlohmann::json& json);

// The newest checkpoint that is whole; unset if there are none at all. Warns of each damaged one.
std::optional<Checkpoint> newest_checkpoint(const OutputFolder& output,
                                            const std::function<void(std::string)>& warn);

// Gives `fresh` the earlier run's plans and automatic choices, and reports what else differs.
// Throws InputError if the run cannot go on with these settings or this model.
RunRecord continued(RunRecord fresh, const RunRecord& earlier, std::int64_t step, Channel& channel);

}  // namespace halftune
