#include "data/images/reference.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace halftune {
namespace {

constexpr std::int64_t most_reference_pixels = std::int64_t{1024} * 1024;
// Not quite grey, so that no plain backdrop passes for it.
constexpr std::array<std::uint8_t, 3> frame_colour = {127, 128, 130};

Size scaled_by(Size size, double factor) {
  const auto side = [&](std::int64_t length) {
    return std::max<std::int64_t>(static_cast<std::int64_t>(static_cast<double>(length) * factor), 1);
  };
  return {side(size.width), side(size.height)};
}

}  // namespace

ReferenceFit lone_reference(Size reference, std::int64_t multiple) {
  const double share = most_reference_pixels / static_cast<double>(reference.width * reference.height);
  const Size scaled = scaled_by(reference, std::min(std::sqrt(share), 1.0));
  const auto trimmed = [&](std::int64_t side) { return std::max(side / multiple * multiple, multiple); };
  const Size size{trimmed(scaled.width), trimmed(scaled.height)};
  if (size.width > scaled.width || size.height > scaled.height) return {size, central_crop(reference, size)};
  return {size, Crop{scaled, (scaled.width - size.width) / 2, (scaled.height - size.height) / 2}};
}

ReferenceFit paired_reference(Size reference, Size target, Size bucket, std::int64_t multiple) {
  const bool aligns =
      have_same_shape(reference, target) && bucket.width * bucket.height <= most_reference_pixels;
  return aligns ? ReferenceFit{bucket} : lone_reference(reference, multiple);
}

Image load_framed(const fs::path& path, Size frame, const Cutout& cutout) {
  const Size whole = image_size(path, cutout);
  const bool wider = whole.width * frame.height > frame.width * whole.height;
  const Size size =
      wider ? Size{frame.width, std::max<std::int64_t>(frame.width * whole.height / whole.width, 1)}
            : Size{std::max<std::int64_t>(frame.height * whole.width / whole.height, 1), frame.height};
  const Image inner = load_image(path, size, central_crop(whole, size), cutout);
  Image framed{frame};
  for (std::int64_t pixel = 0; pixel < frame.width * frame.height; ++pixel)
    framed.rgb.insert(framed.rgb.end(), frame_colour.begin(), frame_colour.end());
  const std::int64_t corner = (frame.height - size.height) / 2 * frame.width + (frame.width - size.width) / 2;
  for (std::int64_t row = 0; row < size.height; ++row) {
    std::copy_n(inner.rgb.begin() + 3 * row * size.width, 3 * size.width,
                framed.rgb.begin() + 3 * (corner + row * frame.width));
  }
  return framed;
}

Image without_frame(const Image& framed) {
  const auto [width, height] = framed.size;
  const auto pixel = [&](std::int64_t x, std::int64_t y) {
    return framed.rgb.begin() + 3 * (y * framed.size.width + x);
  };
  std::int64_t left = width, right = 0, top = height, bottom = 0;
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      if (std::equal(frame_colour.begin(), frame_colour.end(), pixel(x, y))) continue;
      left = std::min(left, x);
      right = std::max(right, x + 1);
      top = std::min(top, y);
      bottom = y + 1;
    }
  }
  if (bottom == 0) return framed;
  Image inner{{right - left, bottom - top}};
  for (std::int64_t y = top; y < bottom; ++y)
    inner.rgb.insert(inner.rgb.end(), pixel(left, y), pixel(right, y));
  return inner;
}

}  // namespace halftune
