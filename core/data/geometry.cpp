#include "data/geometry.h"

namespace halftune {
namespace {

std::int64_t rounded_quotient(std::int64_t dividend, std::int64_t divisor) {
  return (2 * dividend + divisor) / (2 * divisor);
}

}  // namespace

Crop central_crop(Size picture, Size bucket) {
  Size scaled = bucket;
  if (picture.width * bucket.height > bucket.width * picture.height) {
    scaled.width = rounded_quotient(picture.width * bucket.height, picture.height);
  } else {
    scaled.height = rounded_quotient(picture.height * bucket.width, picture.width);
  }
  return {.scaled = scaled,
          .left = (scaled.width - bucket.width) / 2,
          .top = (scaled.height - bucket.height) / 2};
}

bool is_much_enlarged(Size picture, Size bucket) {
  return 2 * central_crop(picture, bucket).scaled.width > 3 * picture.width;
}

std::int64_t percent_cut_off(Size picture, Size bucket) {
  const Size scaled = central_crop(picture, bucket).scaled;
  return 100 - rounded_quotient(100 * bucket.width * bucket.height, scaled.width * scaled.height);
}

bool have_same_shape(Size one, Size other) { return percent_cut_off(one, other) <= 2; }

}  // namespace halftune
