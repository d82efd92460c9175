#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

namespace halftune {

// Dynamic loss scaling, as PyTorch's GradScaler does it, but never below 1: repeated NaNs would otherwise
// drive the scale so low that every gradient vanished.
struct LossScaler {
  bool enabled = false;
  double scale = 65536;
  std::int64_t growth_interval = 2000;
  std::int64_t clean_steps = 0;

  double factor() const { return enabled ? scale : 1; }

  void update(bool overflowed) {
    if (!enabled) return;
    if (overflowed) {
      scale = std::max(scale / 2, 1.0);
      clean_steps = 0;
    } else if (++clean_steps >= growth_interval) {
      if (scale * 2 <= std::numeric_limits<float>::max()) scale *= 2;
      clean_steps = 0;
    }
  }
};

}  // namespace halftune
