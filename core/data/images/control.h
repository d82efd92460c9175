#pragma once

#include "data/images/image.h"

namespace halftune {

// White edges on black, as OpenCV's Canny finds them in a colour image.
Image canny_edges(const Image& image, std::int64_t low, std::int64_t high);

// A preview: the control or reference, and on its right what was drawn from it, of the same size.
Image beside_control(const Image& control, const Image& result);

}  // namespace halftune
