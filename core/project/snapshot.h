#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include "project/settings.h"

namespace halftune {

// A flat object from each key to its value, null when unset. Datasets are dataset.0.path and so on.
nlohmann::json to_snapshot(const Settings& settings);

// Missing keys take their defaults and unknown ones are ignored, so snapshots outlive a version of the
// schema. Throws InputError.
Settings from_snapshot(const nlohmann::json& snapshot);

// The same as JSON text, as the history stores it.
std::string snapshot_text(const Settings& settings);
Settings from_snapshot_text(const std::string& text);

struct SettingChange {
  std::string key;
  std::string before;  // as in a project file, or "(none)" for a dataset that is absent
  std::string after;
  bool allowed_on_resume = false;
};

// In the order of the schema. Adding or removing a dataset is allowed on resume.
std::vector<SettingChange> compare_settings(const Settings& before, const Settings& after);

}  // namespace halftune
