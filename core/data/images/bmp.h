#pragma once

#include <cstdint>
#include <vector>

#include "base/files.h"

// libvips reads BMP only through ImageMagick, which stays blocked.
namespace halftune {

// Rows of interleaved RGB or RGBA, from the top.
struct BmpPixels {
  int width = 0;
  int height = 0;
  int bands = 0;
  std::vector<std::uint8_t> bytes;
};

bool is_bmp(const fs::path& path);

// Throws InputError.
BmpPixels read_bmp(const fs::path& path);

}  // namespace halftune
