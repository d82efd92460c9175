#pragma once

#include <optional>
#include <stop_token>

#include "data/images/review/digest.h"

namespace halftune {

// A photo correlates with its re-encodings and crops by 0.95 or more, and with other photos of its subject by
// 0.4 or less. Drawings of one figure in one pose reach 0.93.
constexpr double duplicate_correlation = 0.94;

// For each image, the better one that it nearly equals: sharp before blurred, then larger, then earlier. That
// one is no duplicate itself. Finds copies that are resized, re-encoded, lightened or mirrored, and among the
// pairs of `look_alikes` cropped ones too. Throws Interrupted.
std::vector<std::optional<std::size_t>> near_duplicates(
    const std::vector<ImageDigest>& images,
    const std::vector<std::pair<std::size_t, std::size_t>>& look_alikes = {},
    const std::stop_token& stop = {});

}  // namespace halftune
