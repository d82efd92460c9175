#pragma once

#include <map>

#include "history/history.h"

// Stored runs, for a person or as one JSON object.
namespace halftune {

struct RunDetails {
  StoredRun run;
  StartedEvent start;
  std::vector<CheckpointEvent> checkpoints;
  std::vector<PreviewEvent> previews;
  std::map<std::int64_t, ValidationEvent> validations;
  std::string best_exported;
  std::int64_t best_step = 0;
  std::vector<RescueEvent> rescues;
  std::vector<std::string> warnings;
};

void print_runs(const std::vector<StoredRun>& runs, bool json);
void print_run(const RunDetails& details, bool json);
void print_comparison(const std::vector<StoredRun>& runs, bool json);

}  // namespace halftune
