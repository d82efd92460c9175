#pragma once

#include <cstdint>
#include <vector>

#include "data/geometry.h"

namespace halftune {

// kohya's rule: sorted shapes of at most resolution² pixels. Sides are multiples of `step` between `shortest`
// and `longest`; the square is always among them. Throws InputError.
std::vector<Size> make_buckets(std::int64_t resolution, std::int64_t shortest, std::int64_t longest,
                               std::int64_t step);

// The shapes that a run at this resolution uses: only the square, unless `varied`.
std::vector<Size> training_buckets(std::int64_t resolution, bool varied);

// The bucket of exactly that size, or else the first with the closest width / height.
Size nearest_bucket(const std::vector<Size>& buckets, Size image);

}  // namespace halftune
