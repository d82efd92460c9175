#pragma once

#include "history/queue.h"

namespace halftune {

// "KEY=V1,V2,...". A comma inside quotes or brackets belongs to its value. Throws InputError.
Sweep parse_sweep(std::string_view text);

// What one value adds to an output's name: "rank_8" for adapter.rank and 8.
std::string sweep_label(const std::string& key, const std::string& value);

}  // namespace halftune
