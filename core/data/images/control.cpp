#include "data/images/control.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace halftune {
namespace {

struct Slope {
  int across = 0, down = 0;
  int steepness() const { return std::abs(across) + std::abs(down); }
};

// Sobel's, in the first colour in which it is steepest. The image's rim is repeated outwards.
Slope slope_at(const Image& image, std::int64_t x, std::int64_t y) {
  const auto [width, height] = image.size;
  const std::int64_t left = std::max<std::int64_t>(x - 1, 0), right = std::min(x + 1, width - 1);
  const std::int64_t above = std::max<std::int64_t>(y - 1, 0), below = std::min(y + 1, height - 1);
  Slope steepest;
  for (std::int64_t colour = 0; colour < 3; ++colour) {
    const auto at = [&](std::int64_t column, std::int64_t row) -> int {
      return image.rgb[static_cast<std::size_t>((row * image.size.width + column) * 3 + colour)];
    };
    const int falling = at(right, below) - at(left, above), rising = at(right, above) - at(left, below);
    const Slope slope{.across = falling + rising + 2 * (at(right, y) - at(left, y)),
                      .down = falling - rising + 2 * (at(x, below) - at(x, above))};
    if (slope.steepness() > steepest.steepness()) steepest = slope;
  }
  return steepest;
}

// Whether it is steeper than its two neighbours up and down the slope. The fixed-point tangent, and which
// neighbour may tie, must be OpenCV's for the same pixels to come out.
bool is_ridge(const Slope* slope, std::int64_t stride) {
  constexpr int one = 1 << 15, tan_22_5 = 13573, tan_67_5 = tan_22_5 + 2 * one;
  const int own = slope->steepness(), run = std::abs(slope->across), rise = std::abs(slope->down) * one;
  const auto beside = [&](std::int64_t offset) { return slope[offset].steepness(); };
  if (rise < run * tan_22_5) return own > beside(-1) && own >= beside(1);
  if (rise > run * tan_67_5) return own > beside(-stride) && own >= beside(stride);
  const std::int64_t diagonal = (slope->across < 0) == (slope->down < 0) ? stride + 1 : stride - 1;
  return own > beside(-diagonal) && own > beside(diagonal);
}

}  // namespace

Image canny_edges(const Image& image, std::int64_t low, std::int64_t high) {
  if (low > high) std::swap(low, high);
  const auto [width, height] = image.size;
  // With a flat border of one pixel, so that every pixel has eight neighbours.
  const std::int64_t stride = width + 2;
  std::vector<Slope> slopes(static_cast<std::size_t>(stride * (height + 2)));
  std::vector<bool> unreached(slopes.size());
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) slopes[(y + 1) * stride + x + 1] = slope_at(image, x, y);
  }

  std::vector<std::int64_t> reached;
  for (std::int64_t y = 1; y <= height; ++y) {
    for (std::int64_t at = y * stride + 1; at <= y * stride + width; ++at) {
      if (slopes[at].steepness() <= low || !is_ridge(&slopes[at], stride)) continue;
      unreached[at] = slopes[at].steepness() <= high;
      if (!unreached[at]) reached.push_back(at);
    }
  }

  // A faint ridge is an edge only if it leads to a steep one.
  Image edges{.size = image.size, .rgb = std::vector<std::uint8_t>(image.rgb.size())};
  while (!reached.empty()) {
    const std::int64_t at = reached.back();
    reached.pop_back();
    std::fill_n(edges.rgb.begin() + ((at / stride - 1) * width + at % stride - 1) * 3, 3, 255);
    for (const std::int64_t row : {at - stride, at, at + stride}) {
      for (const std::int64_t next : {row - 1, row, row + 1}) {
        if (!unreached[next]) continue;
        unreached[next] = false;
        reached.push_back(next);
      }
    }
  }
  return edges;
}

Image beside_control(const Image& control, const Image& result) {
  Image both{.size = {2 * control.size.width, control.size.height}};
  const std::int64_t row_bytes = 3 * control.size.width;
  for (std::int64_t y = 0; y < control.size.height; ++y) {
    for (const Image* half : {&control, &result}) {
      const auto first = half->rgb.begin() + y * row_bytes;
      both.rgb.insert(both.rgb.end(), first, first + row_bytes);
    }
  }
  return both;
}

}  // namespace halftune
