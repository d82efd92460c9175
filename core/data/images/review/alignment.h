#pragma once

#include <bitset>

#include "data/images/image.h"

// Whether two images are one picture, judged by their edges. Light, colour and compression hardly matter.
namespace halftune {

// An image's brightness, at most 64 pixels on its longer side.
struct Miniature {
  Size size;
  std::vector<std::uint8_t> grey;
};

inline int brightness(const std::uint8_t* rgb) {
  return (77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2] + 128) >> 8;
}

Miniature miniature_of(const Image& image);

// The correlation of their edges, where one lies best on the other: as it is or mirrored, and cropped by up
// to a third. 1 for equal images, and 0 for a blank one. Takes a few milliseconds.
double aligned_correlation(const Miniature& one, const Miniature& other);

// The same with neither cropped, which takes a fiftieth of the time.
double uncropped_correlation(const Miniature& one, const Miniature& other);

// Few bits differ between copies that are not cropped.
using EdgeHash = std::bitset<128>;
EdgeHash edge_hash(const Miniature& image, bool mirrored);

}  // namespace halftune
