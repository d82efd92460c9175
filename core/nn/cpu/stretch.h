#pragma once

#include <algorithm>
#include <cstdint>

#include "base/rounding.h"

namespace halftune {

struct Stretch {
  std::int64_t first = 0;
  std::int64_t count = 0;

  // The last may be shorter, and any after it has no positive count.
  Stretch piece(std::int64_t index, std::int64_t size) const {
    return {first + index * size, std::min(size, count - index * size)};
  }
};

}  // namespace halftune
