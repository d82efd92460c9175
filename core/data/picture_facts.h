#pragma once

#include "base/files.h"
#include "data/geometry.h"

namespace halftune {

struct PictureFacts {
  Size size;  // upright
  std::string content_hash;
};

// Verifies the whole picture. The process remembers the answer for as long as the file is unchanged, since a
// window checks its project after every edit. Throws InputError. May run on any thread.
PictureFacts picture_facts(const fs::path& path);

}  // namespace halftune
