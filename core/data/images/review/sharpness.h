#pragma once

#include "data/images/image.h"

namespace halftune {

// How much of its strongest edges' rise happens within one pixel, in the direction where that is least: 1 for
// a crisp drawing, and towards 0.25 for a blur. So one sharp subject outweighs a soft background, and a
// shaken camera shows. 1 for an image with no edge to judge by.
double sharpness_of(const Image& image);

}  // namespace halftune
