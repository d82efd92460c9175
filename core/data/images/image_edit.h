#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/images/image.h"

// What a user has done to an image in the studio. Its file is never changed.
namespace halftune {

struct Pixel {
  std::int64_t x = 0, y = 0;
  bool operator==(const Pixel&) const = default;
};

enum class MaskAction { train, ignore, invert };

// A round brush, drawn through the points. With none, it covers the whole image, as `invert` always does.
struct MaskStroke {
  MaskAction action = MaskAction::ignore;
  std::int64_t radius = 0;
  std::vector<Pixel> points;

  bool operator==(const MaskStroke&) const = default;
};

struct ImageEdit {
  Cutout cutout;
  // In the pixels of cutout.whole. They go over the image's mask, or over one in which all of it trains.
  std::vector<MaskStroke> strokes;

  bool operator==(const ImageEdit&) const = default;
  bool changes_nothing() const { return cutout.changes_nothing() && strokes.empty(); }
  // False once the image has been replaced by one of another shape.
  bool suits(Size image) const { return changes_nothing() || have_same_shape(cutout.whole, image); }
  // In the pixels of an image of that size, or no edit unless it suits that.
  ImageEdit fitted_to(Size image) const;
  // A reference that is aligned with the whole image stays so. Any other is left as it is.
  Cutout cutout_of_reference(Size reference) const;
  // For hashes. Empty if it changes nothing.
  std::string key() const;
};

// Into a mask that shows that crop of an image of the size `whole`.
void paint_stroke(Image& mask, const Crop& crop, Size whole, const MaskStroke& stroke);

// As load_mask, for the edit's cutout and with its strokes. With no path, they go over white.
Image load_edited_mask(const fs::path& path, MaskChannel channel, Size bucket, const Crop& crop,
                       const ImageEdit& edit);

}  // namespace halftune
