#pragma once

#include <compare>
#include <cstdint>

namespace halftune {

struct Size {
  std::int64_t width = 0, height = 0;
  auto operator<=>(const Size&) const = default;
};

// The bucket's place in the scaled image.
struct Crop {
  Size scaled;
  std::int64_t left = 0, top = 0;
};

// Scales to cover the bucket (halves round up), then crops centrally.
Crop central_crop(Size image, Size bucket);

// Whether scaling it to cover the bucket blurs it visibly.
bool is_much_enlarged(Size image, Size bucket);

// How much of it the crop cuts off, and whether that may well be part of the subject.
std::int64_t percent_cut_off(Size image, Size bucket);
inline bool is_heavily_cropped(Size image, Size bucket) { return percent_cut_off(image, bucket) > 30; }

// Whether one is a scaled copy of the other, give or take rounding.
bool have_same_shape(Size one, Size other);

}  // namespace halftune
