#include "nn/cpu/nf4.h"

namespace halftune {

// Counting the midpoints below a value needs no branch, so the compiler does it for several values at once.
void encode_nf4_block(const float* values, std::uint8_t* bytes) {
  std::array<int, nf4_block> codes{};
  for (std::size_t index = 0; index < codes.size(); ++index) {
#pragma GCC unroll 15
    for (std::size_t level = 1; level < nf4_levels.size(); ++level)
      codes[index] += static_cast<int>(values[index] > (nf4_levels[level - 1] + nf4_levels[level]) / 2);
  }
  for (std::size_t pair = 0; pair < codes.size() / 2; ++pair)
    bytes[pair] = static_cast<std::uint8_t>(codes[2 * pair] << 4 | codes[2 * pair + 1]);
}

}  // namespace halftune
