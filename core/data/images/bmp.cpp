#include "data/images/bmp.h"

#include <stb_image.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "base/error.h"
#include "data/images/image.h"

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

// Little-endian. 0 past the end.
std::int64_t bmp_number(std::string_view bytes, std::size_t at, std::size_t length) {
  std::uint32_t value = 0;
  for (std::size_t index = length; index-- > 0 && at + length <= bytes.size();)
    value = value << 8U | static_cast<unsigned char>(bytes[at + index]);
  return value;
}

// stb reads no run-length encoding, which GIMP and ImageMagick use for an image with a palette.
bool is_run_length_encoded(const fs::path& path) {
  std::string header(34, '\0');
  std::ifstream(path, std::ios::binary).read(header.data(), std::ssize(header));
  const std::int64_t bits = bmp_number(header, 28, 2);
  const std::int64_t compression = bmp_number(header, 30, 4);
  return bmp_number(header, 14, 4) >= 40 &&
         ((compression == 1 && bits == 8) || (compression == 2 && bits == 4));
}

// False if the file ends before the image does.
bool decode_runs(std::string_view file, BmpPixels& bmp) {
  const bool nibbles = bmp_number(file, 28, 2) == 4;
  const std::int64_t palette = 14 + bmp_number(file, 14, 4);
  std::int64_t x = 0;
  std::int64_t y = 0;  // from the bottom
  const auto put = [&](std::int64_t byte, std::int64_t place) {
    const std::int64_t colour = !nibbles ? byte : place % 2 == 0 ? byte / 16 : byte % 16;
    for (std::int64_t band = 0; band < 3 && x < bmp.width && y < bmp.height; ++band) {
      bmp.bytes[((bmp.height - 1 - y) * bmp.width + x) * 3 + band] =
          static_cast<std::uint8_t>(bmp_number(file, palette + 4 * colour + 2 - band, 1));
    }
    ++x;
  };
  for (std::int64_t at = bmp_number(file, 10, 4); at + 2 <= std::ssize(file) && y < bmp.height;) {
    const std::int64_t count = bmp_number(file, at, 1);
    const std::int64_t code = bmp_number(file, at + 1, 1);
    at += 2;
    if (count > 0) {
      for (std::int64_t place = 0; place < count; ++place) put(code, place);
    } else if (code == 0) {  // the end of a row
      x = 0;
      ++y;
    } else if (code == 1) {  // the end of the image
      return true;
    } else if (code == 2) {  // a jump
      x += bmp_number(file, at, 1);
      y += bmp_number(file, at + 1, 1);
      at += 2;
    } else {  // that many pixels as they are, padded to two bytes
      for (std::int64_t place = 0; place < code; ++place)
        put(bmp_number(file, at + (nibbles ? place / 2 : place), 1), place);
      at += ((nibbles ? (code + 1) / 2 : code) + 1) / 2 * 2;
    }
  }
  return y >= bmp.height;
}

}  // namespace

bool is_bmp(const fs::path& path) {
  std::array<char, 2> start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == std::array{'B', 'M'};
}

BmpPixels read_bmp(const fs::path& path) {
  const auto unreadable = [&] {
    return InputError(path.string(),
                      ": is a BMP that is damaged, incomplete or of a rare kind. Save it as PNG.");
  };
  BmpPixels bmp;
  if (is_run_length_encoded(path)) {
    const std::string file = read_file(path);
    const Size size{bmp_number(file, 18, 4), bmp_number(file, 22, 4)};
    if (std::min(size.width, size.height) == 0 || std::max(size.width, size.height) > most_image_pixels)
      throw unreadable();
    require_few_enough_pixels(path, size);
    // Two bytes give at most 255 pixels.
    if (size.width * size.height / 128 > std::ssize(file)) throw unreadable();
    bmp = {static_cast<int>(size.width), static_cast<int>(size.height), 3};
    bmp.bytes.resize(size.width * size.height * 3);
    if (!decode_runs(file, bmp)) throw unreadable();
    return bmp;
  }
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
