#pragma once

#include <optional>

#include "run/engine.h"

namespace halftune {

// One start or resume of a run, as the history stores it.
struct Attempt {
  fs::path project;
  std::string settings;  // a snapshot
  fs::path output_dir;   // with links resolved
  std::string name;
  Medium medium = Medium::images;
  std::string version;  // Halftune's
  bool resume = false;
  bool found_checkpoints = false;
  std::int64_t job = 0;    // 0: it is not the queue's
  std::int64_t owner = 0;  // the LivenessLock slot that its process holds
  std::int64_t started_at = 0;
};

// How far an attempt's events have been written.
struct RecordPosition {
  bool opened = false;
  std::optional<std::int64_t> run;  // unset: not known before the start, or refused
  bool provisional = false;         // the record is new, and goes if the attempt is refused
  std::int64_t step = 0;
  std::vector<WarningEvent> early_warnings;  // held until there is a run
};

}  // namespace halftune
