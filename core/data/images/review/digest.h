#pragma once

#include "data/images/review/alignment.h"

namespace halftune {

// A few kilobytes that tell whether an image is blurred, or a near-duplicate of another.
struct ImageDigest {
  Size size;  // of the whole cutout
  double sharpness = 1;
  Miniature miniature;  // empty: the image is not known

  // Sharp photos measure 0.37 or more, and those that are soft by three pixels at 1024 px 0.31 or less.
  bool blurred() const { return sharpness < 0.32; }
};

// Both throw InputError, and may run on any thread.

// At most 512 pixels on its shorter side.
Image load_reduced(const fs::path& path, const Cutout& cutout = {});
// Kept in the cache, by the image's content.
ImageDigest digest_of(const fs::path& path, const Cutout& cutout = {});

}  // namespace halftune
