#include "data/buckets.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"

namespace halftune {
namespace {

double aspect(Size size) { return static_cast<double>(size.width) / static_cast<double>(size.height); }

}  // namespace

std::vector<Size> make_buckets(std::int64_t resolution, std::int64_t shortest, std::int64_t longest,
                               std::int64_t step) {
  if (step < 1 || resolution < step) {
    throw InputError("A resolution of ", resolution, " holds no bucket whose sides are multiples of ", step,
                     ". Raise the resolution.");
  }
  const auto round_down = [&](std::int64_t side) { return side / step * step; };
  shortest = std::max(step, round_down(shortest));
  longest = round_down(longest + step - 1);

  std::set<Size> buckets = {{round_down(resolution), round_down(resolution)}};
  for (std::int64_t width = shortest; width <= longest; width += step) {
    const std::int64_t height = std::min(longest, round_down(resolution * resolution / width));
    if (height < shortest) break;
    buckets.insert({width, height});
    buckets.insert({height, width});
  }
  return {buckets.begin(), buckets.end()};
}

std::vector<Size> training_buckets(std::int64_t resolution, bool varied) {
  if (!varied) return {{resolution, resolution}};
  // Steps of 64 would leave a small model no choice of shape.
  const std::int64_t step = resolution >= 256 ? 64 : 16;
  return make_buckets(resolution, std::clamp<std::int64_t>(resolution / 2, step, 256), 2 * resolution, step);
}

Size nearest_bucket(const std::vector<Size>& buckets, Size image) {
  if (buckets.empty()) throw std::invalid_argument("nearest_bucket: there are no buckets");
  if (std::ranges::find(buckets, image) != buckets.end()) return image;
  return *std::ranges::min_element(buckets, {},
                                   [&](Size bucket) { return std::abs(aspect(bucket) - aspect(image)); });
}

}  // namespace halftune
