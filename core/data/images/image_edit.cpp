#include "data/images/image_edit.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "base/hash.h"
#include "base/strings.h"

namespace halftune {
namespace {

using Spot = std::complex<double>;

double scale_between(std::int64_t from, std::int64_t to) {
  return static_cast<double>(to) / static_cast<double>(from);
}

// Only darkens or only lightens, so that where segments overlap their soft edges do not add up.
void paint_segment(Image& mask, Spot from, Spot to, double radius, MaskAction action) {
  const auto span = [&](double one, double other, std::int64_t length) {
    const auto bounded = [&](double place) {
      return static_cast<std::int64_t>(std::clamp(place, 0.0, static_cast<double>(length)));
    };
    return std::pair(bounded(std::min(one, other) - radius - 1), bounded(std::max(one, other) + radius + 2));
  };
  const auto [left, right] = span(from.real(), to.real(), mask.size.width);
  const auto [top, bottom] = span(from.imag(), to.imag(), mask.size.height);
  const double across = to.real() - from.real();
  const double down = to.imag() - from.imag();
  const double squared = std::max(across * across + down * down, 1e-12);
  const bool trains = action == MaskAction::train;
  for (std::int64_t row = top; row < bottom; ++row) {
    const double y = static_cast<double>(row) + 0.5 - from.imag();
    std::uint8_t* pixel = mask.rgb.data() + 3 * (row * mask.size.width + left);
    for (std::int64_t column = left; column < right; ++column, pixel += 3) {
      if (*pixel == (trains ? 255 : 0)) continue;
      const double x = static_cast<double>(column) + 0.5 - from.real();
      const double along = std::clamp((x * across + y * down) / squared, 0.0, 1.0);
      const double off_x = x - along * across;
      const double off_y = y - along * down;
      const double cover = std::clamp(radius + 0.5 - std::sqrt(off_x * off_x + off_y * off_y), 0.0, 1.0);
      const auto value = static_cast<std::uint8_t>(std::lround(255 * (trains ? cover : 1 - cover)));
      pixel[0] = pixel[1] = pixel[2] = trains ? std::max(*pixel, value) : std::min(*pixel, value);
    }
  }
}

}  // namespace

ImageEdit ImageEdit::fitted_to(Size image) const {
  if (image == cutout.whole) return *this;
  ImageEdit fitted;
  fitted.cutout.whole = image;
  if (changes_nothing() || !suits(image)) return fitted;
  fitted.cutout.quarter_turns = cutout.quarter_turns;
  if (cutout.area) fitted.cutout.area = cutout.area_in(image);
  fitted.strokes = strokes;
  const auto across = [&](std::int64_t x) { return x * image.width / cutout.whole.width; };
  for (MaskStroke& stroke : fitted.strokes) {
    stroke.radius = across(stroke.radius);
    for (Pixel& point : stroke.points)
      point = {across(point.x), point.y * image.height / cutout.whole.height};
  }
  return fitted;
}

Cutout ImageEdit::cutout_of_reference(Size reference) const { return suits(reference) ? cutout : Cutout(); }

std::string ImageEdit::key() const {
  if (strokes.empty()) return cutout.key();
  Hasher hasher;
  hasher.add(concat(cutout.whole.width, " ", cutout.whole.height));
  for (const MaskStroke& stroke : strokes) {
    hasher.add(concat(static_cast<int>(stroke.action), " ", stroke.radius));
    hasher.add(std::as_bytes(std::span(stroke.points)));
  }
  return concat(cutout.key(), " painted ", hasher.hex());
}

void paint_stroke(Image& mask, const Crop& crop, Size whole, const MaskStroke& stroke) {
  if (stroke.action == MaskAction::invert) {
    for (std::uint8_t& value : mask.rgb) value = 255 - value;
    return;
  }
  if (stroke.points.empty()) std::ranges::fill(mask.rgb, stroke.action == MaskAction::train ? 255 : 0);
  const double across = scale_between(whole.width, crop.scaled.width);
  const double down = scale_between(whole.height, crop.scaled.height);
  const auto spot = [&](std::size_t index) {
    const Pixel point = stroke.points[index];
    return Spot((static_cast<double>(point.x) + 0.5) * across - static_cast<double>(crop.left),
                (static_cast<double>(point.y) + 0.5) * down - static_cast<double>(crop.top));
  };
  for (std::size_t index = 0; index < stroke.points.size(); ++index) {
    paint_segment(mask, spot(index == 0 ? 0 : index - 1), spot(index),
                  static_cast<double>(stroke.radius) * across, stroke.action);
  }
}

Image load_edited_mask(const fs::path& path, MaskChannel channel, Size bucket, const Crop& crop,
                       const ImageEdit& edit) {
  const Cutout& cutout = edit.cutout;
  const Size size = turned(bucket, cutout.quarter_turns);
  const Crop place = cutout.uncut(crop, bucket);
  Image mask{size};
  if (path.empty()) {
    mask.rgb.assign(3 * size.width * size.height, 255);
  } else {
    mask = load_mask(path, channel, size, place);
  }
  for (const MaskStroke& stroke : edit.strokes) paint_stroke(mask, place, cutout.whole, stroke);
  return turned(std::move(mask), cutout.quarter_turns);
}

}  // namespace halftune
