#pragma once

#include <cstdint>
#include <stop_token>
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
  std::string content_hash;
};

struct PictureSet {
  std::vector<Picture> pictures;
  std::vector<std::string> warnings;
};

// Every usable picture under the folder, in byte order of their paths. Others are named in warnings, unless
// they are excluded. Throws InputError if there is none, and Interrupted.
PictureSet scan_pictures(const fs::path& folder, const std::string& trigger, const std::vector<Size>& buckets,
                         const std::vector<std::string>& excluded = {}, const std::stop_token& stop = {});

}  // namespace halftune
