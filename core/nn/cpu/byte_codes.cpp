#include "nn/cpu/byte_codes.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace halftune {

ByteCodes::ByteCodes(std::span<const float> levels) : levels_(levels.begin(), levels.end()) {
  for (std::size_t code = 1; code < levels.size(); ++code)
    borders_.push_back((levels[code - 1] + levels[code]) / 2);
  for (std::uint32_t upper = 0; upper <= UINT16_MAX; ++upper) {
    const float lowest =
        std::min(std::bit_cast<float>(upper << 16U), std::bit_cast<float>(upper << 16U | UINT16_MAX));
    // A block of zeros has a scale of 0, and so gives NaN.
    const auto above = std::ranges::lower_bound(borders_, std::isnan(lowest) ? 0.0F : lowest);
    lowest_codes_.push_back(static_cast<std::uint8_t>(above - borders_.begin()));
  }
  borders_.push_back(INFINITY);
}

void ByteCodes::decode(const std::uint8_t* codes, float scale, std::span<float> values) const {
  const float* levels = levels_.data();
  for (float& value : values) value = levels[*codes++] * scale;
}

float ByteCodes::encode(std::span<const float> values, std::uint8_t* codes) const {
  // Magnitudes are in the order of their bits.
  std::uint32_t most = 0;
  for (const float value : values) most = std::max(most, std::bit_cast<std::uint32_t>(std::abs(value)));
  const auto scale = std::bit_cast<float>(most);
  const std::uint8_t* lowest_codes = lowest_codes_.data();
  const float* borders = borders_.data();
  for (const float value : values) {
    const float share = value / scale;
    const std::uint8_t code = lowest_codes[std::bit_cast<std::uint32_t>(share) >> 16U];
    *codes++ = code + (share > borders[code] ? 1 : 0);
  }
  return scale;
}

}  // namespace halftune
