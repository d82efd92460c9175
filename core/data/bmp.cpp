#include "data/bmp.h"

#include <stb_image.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "base/error.h"
#include "data/image.h"

namespace halftune {
namespace {

// stb takes the bytes past the end of a file for zeros, and does not say so.
struct WatchedFile {
  std::ifstream stream;
  bool ran_out = false;
};

WatchedFile& watched(void* file) { return *static_cast<WatchedFile*>(file); }

constexpr stbi_io_callbacks watched_reading = {
    .read =
        [](void* file, char* bytes, int wanted) {
          const auto count = static_cast<int>(watched(file).stream.read(bytes, wanted).gcount());
          if (count == 0) watched(file).ran_out = true;
          return count;
        },
    .skip = [](void* file, int count) { watched(file).stream.seekg(count, std::ios::cur); },
    .eof = [](void* file) { return static_cast<int>(!watched(file).stream.good()); }};

}  // namespace

bool is_bmp(const fs::path& path) {
  std::array<char, 2> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == std::array{'B', 'M'};
}

BmpPixels read_bmp(const fs::path& path) {
  const auto unreadable = [&] {
    return InputError(path.string(), ": is a BMP that is damaged, incomplete or compressed. Save it as PNG.");
  };
  BmpPixels bmp;
  if (stbi_info(path.c_str(), &bmp.width, &bmp.height, &bmp.bands) == 0) throw unreadable();
  // The height is negative where rows are stored from the top.
  const Size size{bmp.width, std::abs(std::int64_t{bmp.height})};
  require_few_enough_pixels(path, size);
  const std::int64_t pixels = size.width * size.height;
  std::error_code unknown;
  if (pixels <= 0 || static_cast<std::uintmax_t>(pixels / 8) > fs::file_size(path, unknown))
    throw unreadable();

  WatchedFile file{.stream = std::ifstream(path, std::ios::binary)};
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> decoded(
      stbi_load_from_callbacks(&watched_reading, &file, &bmp.width, &bmp.height, &bmp.bands, 0),
      stbi_image_free);
  if (!decoded || file.ran_out) throw unreadable();
  bmp.bytes.assign(decoded.get(), decoded.get() + std::int64_t{bmp.width} * bmp.height * bmp.bands);
  return bmp;
}

}  // namespace halftune
