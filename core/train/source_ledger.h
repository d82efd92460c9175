#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "run/events.h"

namespace halftune {

// The last few losses of each image. A loss is mostly the luck of the timestep, so images are compared by
// how far they lie from one curve fitted through all.
class SourceLedger {
 public:
  void add(const std::string& source, ExampleLoss look);

  // The highest relative loss first. Empty until there are enough looks to fit the curve.
  std::vector<SourceLoss> losses() const;

 private:
  std::map<std::string, std::deque<ExampleLoss>> looks_;
};

}  // namespace halftune
