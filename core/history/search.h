#pragma once

#include "history/history.h"

namespace halftune {

// As History::runs says. Case does not matter in ASCII, and each setting reads as key=value.
bool matches_search(const StoredRun& run, std::string_view search);

}  // namespace halftune
