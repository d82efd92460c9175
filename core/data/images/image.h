#pragma once

#include <cstdint>
#include <vector>

#include "base/files.h"
#include "data/images/geometry.h"

// A file's format is decided by its content. Whatever reads one throws InputError, and may run on any thread.
namespace halftune {

// Rows of interleaved sRGB.
struct Image {
  Size size;
  std::vector<std::uint8_t> rgb;
};

// The largest camera sensors give 400 million.
constexpr std::int64_t most_image_pixels = 1'000'000'000;
void require_few_enough_pixels(const fs::path& path, Size size);

// The upright size, after EXIF orientation. Reads only the header.
Size image_size(const fs::path& path);
inline Size image_size(const fs::path& path, const Cutout& cutout) {
  return cutout.size_from(image_size(path));
}

// Decodes it all, cheaply, and throws for a truncated or damaged file. Gives the upright size.
Size verify_image(const fs::path& path);

// Upright, in sRGB by its profile, composited on white, then scaled and cropped as central_crop says.
Image load_image(const fs::path& path, Size bucket);

// The same, with a crop that was worked out for an image of this shape, whatever its size. With a cutout,
// the crop is one of that.
Image load_image(const fs::path& path, Size bucket, const Crop& crop, const Cutout& cutout = {});

// Clockwise.
Image turned(Image image, int quarter_turns);

enum class MaskChannel { brightness, opacity };

// That channel in all three bands. The image is stretched to crop.scaled, whatever its own shape.
Image load_mask(const fs::path& path, MaskChannel channel, Size bucket, const Crop& crop);

// Atomically. Throws RunError.
void save_png(const Image& image, const fs::path& path);

}  // namespace halftune
