#pragma once

#include <compare>
#include <cstdint>
#include <vector>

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

// kohya's rule: sorted shapes of at most resolution² pixels. Sides are multiples of `step` between `shortest`
// and `longest`; the square is always among them. Throws InputError.
std::vector<Size> make_buckets(std::int64_t resolution, std::int64_t shortest, std::int64_t longest,
                               std::int64_t step);

// The shapes that a run at this resolution uses: only the square, unless `varied`.
std::vector<Size> training_buckets(std::int64_t resolution, bool varied, std::int64_t side_multiple);

// The bucket of exactly that size, or else the first with the closest width / height.
Size nearest_bucket(const std::vector<Size>& buckets, Size image);

}  // namespace halftune
