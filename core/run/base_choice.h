#pragma once

#include <functional>
#include <string>

#include "run/engine.h"

namespace halftune {

struct BaseChoice {
  BasePrecision base = BasePrecision::fp16;
  CheckReport report;  // of the project with that base
  std::string reason;  // in whole sentences
};

// The most exact form of a frozen language model that fits this machine. `check` tries the project with one.
BaseChoice choose_base(const std::function<CheckReport(BasePrecision)>& check);

}  // namespace halftune
