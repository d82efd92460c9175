#include "data/images/geometry.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/strings.h"

namespace halftune {
namespace {

std::int64_t rounded_quotient(std::int64_t dividend, std::int64_t divisor) {
  return (2 * dividend + divisor) / (2 * divisor);
}

double aspect(Size size) { return static_cast<double>(size.width) / static_cast<double>(size.height); }

}  // namespace

Area Cutout::area_in(Size image) const {
  if (!area) return {0, 0, image.width, image.height};
  const auto span = [](std::int64_t start, std::int64_t length, std::int64_t from, std::int64_t to) {
    const std::int64_t scaled = std::clamp<std::int64_t>(rounded_quotient(length * to, from), 1, to);
    return std::pair(std::min(rounded_quotient(start * to, from), to - scaled), scaled);
  };
  const auto [left, width] = span(area->left, area->width, whole.width, image.width);
  const auto [top, height] = span(area->top, area->height, whole.height, image.height);
  return {left, top, width, height};
}

Size Cutout::size_from(Size image) const {
  const Area kept = area_in(image);
  return turned(Size{kept.width, kept.height}, quarter_turns);
}

Crop Cutout::uncut(const Crop& crop, Size bucket) const {
  Crop place = crop;
  for (int turn = 0; turn < quarter_turns; ++turn) {
    place = {turned(place.scaled, 1), place.top, place.scaled.width - place.left - bucket.width};
    bucket = turned(bucket, 1);
  }
  if (!area) return place;
  const Size scaled{rounded_quotient(place.scaled.width * whole.width, area->width),
                    rounded_quotient(place.scaled.height * whole.height, area->height)};
  const Area kept = area_in(scaled);
  return {scaled, std::min(kept.left + place.left, scaled.width - bucket.width),
          std::min(kept.top + place.top, scaled.height - bucket.height)};
}

std::string Cutout::key() const {
  std::string turns = quarter_turns == 0 ? "" : concat(" turned ", quarter_turns);
  if (!area) return turns;
  return concat(turns, " cut ", area->left, " ", area->top, " ", area->width, " ", area->height, " of ",
                whole.width, " ", whole.height);
}

Crop central_crop(Size image, Size bucket) {
  Size scaled = bucket;
  if (image.width * bucket.height > bucket.width * image.height) {
    scaled.width = rounded_quotient(image.width * bucket.height, image.height);
  } else {
    scaled.height = rounded_quotient(image.height * bucket.width, image.width);
  }
  return {.scaled = scaled,
          .left = (scaled.width - bucket.width) / 2,
          .top = (scaled.height - bucket.height) / 2};
}

bool is_much_enlarged(Size image, Size bucket) {
  return 2 * central_crop(image, bucket).scaled.width > 3 * image.width;
}

std::int64_t percent_cut_off(Size image, Size bucket) {
  const Size scaled = central_crop(image, bucket).scaled;
  return 100 - rounded_quotient(100 * bucket.width * bucket.height, scaled.width * scaled.height);
}

bool have_same_shape(Size one, Size other) { return percent_cut_off(one, other) <= 2; }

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

std::vector<Size> training_buckets(std::int64_t resolution, bool varied, std::int64_t side_multiple) {
  if (!varied) return {{resolution, resolution}};
  // Steps of 64 would leave a small model no choice of shape.
  const std::int64_t step = std::lcm<std::int64_t>(resolution >= 256 ? 64 : 16, side_multiple);
  return make_buckets(resolution, std::clamp<std::int64_t>(resolution / 2, step, 256), 2 * resolution, step);
}

Size nearest_bucket(const std::vector<Size>& buckets, Size image) {
  if (buckets.empty()) throw std::invalid_argument("nearest_bucket: there are no buckets");
  if (std::ranges::find(buckets, image) != buckets.end()) return image;
  return *std::ranges::min_element(buckets, {},
                                   [&](Size bucket) { return std::abs(aspect(bucket) - aspect(image)); });
}

}  // namespace halftune
