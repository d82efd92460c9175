#include "data/geometry.h"

namespace halftune {
namespace {

std::int64_t rounded_quotient(std::int64_t dividend, std::int64_t divisor) {
  return (2 * dividend + divisor) / (2 * divisor);
}

}  // namespace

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

}  // namespace halftune
