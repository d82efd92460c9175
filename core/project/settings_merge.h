#pragma once

#include <optional>

#include "project/settings.h"
#include "project/value.h"

namespace halftune {

// For each item of an edited list, its place in the earlier list, unless it is new. No place occurs twice.
using Origins = std::vector<std::optional<std::size_t>>;

// An item comes from an equal one, or else from the one whose place it has taken.
Origins find_origins(const TextList& earlier, const TextList& later);

// Datasets are known by their paths.
Origins dataset_origins(const Settings& earlier, const Settings& later);

// `theirs`, with each change from `base` to `ours` made to it too. Where both changed a value, ours wins.
// Datasets, their excluded images and the precision overrides are merged one by one.
Settings merge_settings(const Settings& base, const Settings& ours, Settings theirs);

}  // namespace halftune
