#pragma once

#include <cstdint>

namespace halftune {

inline std::int64_t divided_up(std::int64_t amount, std::int64_t unit) { return (amount + unit - 1) / unit; }
inline std::int64_t rounded_up(std::int64_t amount, std::int64_t unit) {
  return divided_up(amount, unit) * unit;
}

}  // namespace halftune
