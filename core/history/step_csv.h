#pragma once

#include "run/events.h"

namespace halftune {

std::string step_csv_heading(Medium medium);

// A number that is not finite is left empty.
std::string step_csv_row(const StepEvent& event, Medium medium);

}  // namespace halftune
