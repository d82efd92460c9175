#pragma once

#include "history/history.h"

namespace halftune {

struct SettingDifference {
  std::string key;
  std::vector<std::string> values;  // one for each run, as in a project file, or "(none)"
};

// The settings on which the runs do not all agree, in the order of the schema. Those that apply to none of
// the runs are left out.
std::vector<SettingDifference> differing_settings(const std::vector<StoredRun>& runs);

}  // namespace halftune
