#pragma once

#include "text/jinja/parser.h"

namespace halftune::jinja {

// A variable of this name holds the day, as in 2027-01-31, that the function of this name tells.
inline constexpr const char* clock_name = "strftime_now";

// A template is a stranger's file, so its depth, time and memory are bounded, by counting rather than by the
// clock. Throws Raised if it calls raise_exception, and InputError for any other failure.
std::string render_template(const Block& program, const Entries& variables);

}  // namespace halftune::jinja
