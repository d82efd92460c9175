#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "base/choices.h"

namespace halftune {

struct RateSchedule {
  Schedule shape = Schedule::constant;
  double peak = 0;
  std::int64_t warmup = 0;
  std::int64_t total = 0;
  std::int64_t cycles = 1;

  // The learning rate after that many applied updates.
  double at(std::int64_t updates) const {
    if (updates < warmup) return peak * static_cast<double>(updates) / static_cast<double>(warmup);
    const double progress = static_cast<double>(updates - warmup) /
                            static_cast<double>(std::max<std::int64_t>(total - warmup, 1));
    switch (shape) {
      case Schedule::constant:
        break;
      case Schedule::linear:
        return peak * (1 - progress);
      case Schedule::cosine:
        return peak * (1 + std::cos(std::numbers::pi * progress)) / 2;
      case Schedule::cosine_with_restarts:
        return peak *
               (1 + std::cos(std::numbers::pi * std::fmod(static_cast<double>(cycles) * progress, 1))) / 2;
    }
    return peak;
  }
};

}  // namespace halftune
