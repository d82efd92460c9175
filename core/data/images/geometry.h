#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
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

struct Area {
  std::int64_t left = 0, top = 0, width = 0, height = 0;
  bool operator==(const Area&) const = default;
};

inline Size turned(Size size, int quarter_turns) {
  return quarter_turns % 2 == 0 ? size : Size{size.height, size.width};
}

// The part of an upright image that its user has kept, and then turned. By default, all of it as it is. It
// suits any image of the same shape, such as a mask or a control of another size.
struct Cutout {
  Size whole;                // of the image in whose pixels the area is given
  std::optional<Area> area;  // unset: all of it
  int quarter_turns = 0;     // clockwise, from 0 to 3

  bool operator==(const Cutout&) const = default;
  bool changes_nothing() const { return !area && quarter_turns == 0; }
  // In the pixels of an image of that size.
  Area area_in(Size image) const;
  Size size_from(Size image) const;
  // A crop of the cutout, as one of the whole image before it is turned.
  Crop uncut(const Crop& crop, Size bucket) const;
  // For hashes. Empty if it changes nothing.
  std::string key() const;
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
