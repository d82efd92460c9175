#pragma once

#include <cstdint>
#include <string>

#include "data/images/geometry.h"

// What makes one use of an image differ from the next. Each is a pure function of its seed.
namespace halftune {

struct CaptionVariation {
  bool shuffle = false;
  std::int64_t kept = 0;  // leading tags that stay as they are
  double tag_dropout = 0;
  double caption_dropout = 0;

  bool changes_tags() const { return shuffle || tag_dropout > 0; }
};

// kohya's rules, except that a trigger which the tags lack, or have lost, goes first.
std::string varied_caption(const std::string& caption, const std::string& trigger,
                           const CaptionVariation& variation, std::uint64_t seed);

// As central_crop, but anywhere in the scaled image.
Crop random_crop(Size image, Size bucket, std::uint64_t seed);

}  // namespace halftune
