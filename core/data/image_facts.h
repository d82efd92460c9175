#pragma once

#include <string>

#include "base/files.h"
#include "data/geometry.h"

namespace halftune {

struct ImageFacts {
  Size size;  // upright
  std::string content_hash;
};

// Verifies the whole image, unless this process or an earlier one has done so and the file is unchanged.
// Asking again costs one stat call. Throws InputError. May run on any thread.
ImageFacts image_facts(const fs::path& path);

}  // namespace halftune
