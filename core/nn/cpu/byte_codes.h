#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace halftune {

// Blocks of values that share a scale, each as a byte that picks one of 256 levels.
class ByteCodes {
 public:
  // They rise, and no two borders between them share their upper 16 bits.
  explicit ByteCodes(std::span<const float> levels);

  void decode(const std::uint8_t* codes, float scale, std::span<float> values) const;
  // To the nearest levels. Returns the scale, which is the largest magnitude.
  float encode(std::span<const float> values, std::uint8_t* codes) const;

 private:
  std::vector<float> levels_;
  std::vector<float> borders_;  // above each level
  // By a value's upper 16 bits, the lowest code that it can have. The only other one is the next.
  std::vector<std::uint8_t> lowest_codes_;
};

}  // namespace halftune
