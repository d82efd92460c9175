#pragma once

#include <algorithm>
#include <cstdint>

namespace halftune {

struct Stretch {
  std::int64_t first = 0;
  std::int64_t count = 0;

  // The last may be shorter, and any after it has no positive count.
  Stretch piece(std::int64_t index, std::int64_t size) const {
    return {first + index * size, std::min(size, count - index * size)};
  }
};

inline std::int64_t divided_up(std::int64_t amount, std::int64_t unit) { return (amount + unit - 1) / unit; }
inline std::int64_t rounded_up(std::int64_t amount, std::int64_t unit) {
  return divided_up(amount, unit) * unit;
}

}  // namespace halftune
