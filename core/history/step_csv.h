#pragma once

#include <string_view>

#include "run/events.h"

namespace halftune {

inline constexpr std::string_view step_csv_heading =
    "step,loss,scale,skipped,seconds,gradient_norm,learning_rate,memory_kind,memory_allocated,"
    "memory_reserved,memory_peak,memory_total\n";

// A number that is not finite is left empty.
std::string step_csv_row(const StepEvent& event);

}  // namespace halftune
