#include "data/images/review/sharpness.h"

#include <algorithm>
#include <array>

#include "data/images/review/alignment.h"

namespace halftune {
namespace {

constexpr std::int64_t wide_span = 4;
constexpr double strongest_share = 0.002;
constexpr double faintest_edge = 6;  // in grey levels

// The mean of the largest differences between pixels that lie that far apart.
double strongest_rise(const std::vector<std::uint8_t>& grey, Size size, std::int64_t across,
                      std::int64_t down) {
  std::array<std::int64_t, 256> histogram{};
  std::int64_t* counts = histogram.data();
  for (std::int64_t y = 0; y + down < size.height; ++y) {
    const std::uint8_t* here = &grey[y * size.width];
    const std::uint8_t* there = here + down * size.width;
    for (std::int64_t x = std::max<std::int64_t>(-across, 0), end = std::min(size.width, size.width - across);
         x < end; ++x)
      ++counts[std::abs(here[x] - there[x + across])];
  }
  const auto wanted = static_cast<std::int64_t>(strongest_share * static_cast<double>(grey.size())) + 1;
  std::int64_t sum = 0;
  for (std::int64_t rise = 255, left = wanted; rise > 0; --rise) {
    const std::int64_t taken = std::min(left, counts[rise]);
    sum += taken * rise;
    left -= taken;
  }
  return static_cast<double>(sum) / static_cast<double>(wanted);
}

}  // namespace

double sharpness_of(const Image& image) {
  std::vector<std::uint8_t> grey(image.rgb.size() / 3);
  for (std::size_t pixel = 0; pixel < grey.size(); ++pixel)
    grey[pixel] = static_cast<std::uint8_t>(brightness(&image.rgb[3 * pixel]));
  double least = 1;
  for (const auto& [across, down] : {std::pair{1, 0}, {0, 1}, {1, 1}, {-1, 1}}) {
    const double wide = strongest_rise(grey, image.size, across * wide_span, down * wide_span);
    if (wide >= faintest_edge) least = std::min(least, strongest_rise(grey, image.size, across, down) / wide);
  }
  return least;
}

}  // namespace halftune
