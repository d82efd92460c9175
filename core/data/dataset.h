#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.h"
#include "data/geometry.h"

namespace halftune {

struct Picture {
  fs::path path;
  std::string caption;
  Size size;
  Size bucket;
  std::int64_t repeats = 1;
  std::string folder;  // The name only, for export metadata.
};

struct PictureSet {
  std::vector<Picture> pictures;
  std::vector<std::string> warnings;
};

// Every usable picture under the folder, in byte order of their paths. The others are named in warnings.
// Throws InputError if there is none.
PictureSet scan_pictures(const fs::path& folder, const std::string& trigger,
                         const std::vector<Size>& buckets);

}  // namespace halftune
