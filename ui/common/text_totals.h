#pragma once

#include "run/engine.h"

namespace halftune {

struct TextTotals {
  std::int64_t held_out = 0;
  std::int64_t tokens = 0;
  std::int64_t trained_tokens = 0;  // those of held-out examples are only measured
};

inline TextTotals text_totals(const CheckReport& report) {
  TextTotals totals;
  for (const CheckedText& example : report.texts) {
    totals.tokens += example.tokens;
    example.held_out ? ++totals.held_out : totals.trained_tokens += example.trained_tokens;
  }
  return totals;
}

}  // namespace halftune
