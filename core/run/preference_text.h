#pragma once

#include <cmath>
#include <iomanip>

#include "base/strings.h"
#include "run/events.h"

namespace halftune {

// "margin 0.312, chosen wins 85%"
inline std::string preference_text(double margin, double win_rate) {
  return concat("margin ", std::fixed, std::setprecision(3), margin, ", chosen wins ",
                std::lround(100 * win_rate), "%");
}

inline std::string preference_text(const Preference& preference) {
  return preference_text(preference.margin, preference.win_rate);
}

}  // namespace halftune
