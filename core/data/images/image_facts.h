#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "data/images/geometry.h"

namespace halftune {

struct ImageFacts {
  Size size;  // upright
  std::string content_hash;
};

// Verifies the whole image, unless this process or an earlier one has done so and the file is unchanged.
// Asking again costs one stat call. Throws InputError. May run on any thread.
ImageFacts image_facts(const fs::path& path);

// Facts about images, kept between processes in one file of bounded size. Any number of processes and
// threads may use it at once. Nothing here throws over the file: what is missing or damaged is just not
// found.

std::optional<ImageFacts> cached_facts(const fs::path& image, const std::string& version);
void cache_facts(const fs::path& image, const std::string& version, const ImageFacts& facts);

}  // namespace halftune
