#include "nn/cpu/decoding.h"

#include <array>
#include <cstring>

namespace halftune {
namespace {

// One factor of the Kronecker power, for `Width` neighbours at once.
template <std::size_t Width>
void mix_quarters(std::span<float> values, std::size_t stride) {
  for (std::size_t start = 0; start < values.size(); start += 4 * stride) {
    for (std::size_t first = start; first < start + stride; first += Width) {
      std::array<std::array<float, Width>, 4> quarters;  // NOLINT(*-member-init): filled at once
#pragma GCC unroll 4
      for (std::size_t part = 0; part < 4; ++part)
        std::memcpy(quarters[part].data(), &values[first + part * stride], sizeof quarters[part]);
#pragma GCC unroll 4
      for (std::size_t part = 0; part < 4; ++part) {
        for (std::size_t lane = 0; lane < Width; ++lane) {
          const float sum = quarters[0][lane] + quarters[1][lane] + quarters[2][lane] + quarters[3][lane];
          values[first + part * stride + lane] = sum / 2 - quarters[3 - part][lane];
        }
      }
    }
  }
}

}  // namespace

void look_up_levels(const std::uint8_t* bytes, const float* levels, std::span<float> values) {
  for (float& value : values) value = levels[*bytes++];
}

void rotate_groups(std::span<float> values, std::int64_t group) {
  mix_quarters<1>(values, 1);
  for (std::size_t stride = 4; stride < static_cast<std::size_t>(group); stride *= 4)
    mix_quarters<4>(values, stride);
}

}  // namespace halftune
