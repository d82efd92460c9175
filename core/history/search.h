#pragma once

#include "history/history.h"

namespace halftune {

// As History::runs says. Case does not matter in ASCII, and a word with "=" is sought in key=value.
bool matches_search(const StoredRun& run, std::string_view search);

}  // namespace halftune
