#pragma once

#include "project/settings.h"

namespace halftune {

// `theirs`, with each change from `base` to `ours` made to it too. Where both changed a value, ours wins.
// Datasets, their excluded images and the precision overrides are merged one by one.
Settings merge_settings(const Settings& base, const Settings& ours, Settings theirs);

}  // namespace halftune
