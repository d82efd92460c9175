#pragma once

#include "data/image.h"

namespace halftune {

// White edges on black, as OpenCV's Canny finds them in a colour image.
Image canny_edges(const Image& image, std::int64_t low, std::int64_t high);

}  // namespace halftune
