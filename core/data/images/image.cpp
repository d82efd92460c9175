#include "data/images/image.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <functional>
#include <memory>
#include <vips/vips8>

#include "base/error.h"
#include "data/images/bmp.h"
#include "data/images/libvips.h"

namespace halftune {
namespace {

using vips::VImage;
using GlibMemory = std::unique_ptr<void, decltype(&g_free)>;

// A whole file may be beyond the system's libheif. These are its words.
void refuse_what_libheif_lacks(const fs::path& path, std::string_view message) {
  const auto says = [&](const char* words) { return message.find(words) != std::string_view::npos; };
  if (std::ranges::any_of(std::array{"Too many auxiliary image references", "Metadata not correctly assigned",
                                     "Metadata assigned to non-existing image", "Non-existing depth image",
                                     "Non-existing aux image", "Non-existing alpha image"},
                          says)) {
    throw InputError(
        path.string(), ": is a HEIC file of the kind that iOS 18 and later write, which needs ",
        "libheif 1.18 or later, and this system's is older. Export the photo as JPEG, or upgrade libheif.");
  }
  if (says("Unsupported codec") || says("No decoding plugin")) {
    throw InputError(
        path.string(), ": needs a decoder that this system's libheif lacks. Install ",
        "libheif-plugin-libde265 for HEIC or libheif-plugin-dav1d for AVIF, or save it as JPEG.");
  }
}

// Runs `read`, and words a failure of libvips for the user.
template <typename Read>
auto reading(const fs::path& path, const Read& read) {
  start_vips();
  vips_error_clear();
  try {
    return read();
  } catch (const vips::VError& error) {
    refuse_what_libheif_lacks(path, error.what());
    const std::string cause = split(trim(error.what()), '\n').front();
    throw InputError(path.string(), ": is damaged or incomplete", cause.empty() ? "" : " (" + cause + ")",
                     ". Replace it with a whole copy, or remove it.");
  }
}

void require_readable_file(const fs::path& path) {
  std::error_code failure;
  if (!fs::is_regular_file(path, failure) && !failure) {
    throw InputError(path.string(), ": is not a file. Check the path.");
  }
  if (!std::ifstream(path)) {
    throw InputError(path.string(), ": cannot be opened: ", std::strerror(errno), ". Check the path.");
  }
}

VImage open_bmp(const fs::path& path) {
  const BmpPixels bmp = read_bmp(path);
  VImage image = VImage(vips_image_new_from_memory_copy(bmp.bytes.data(), bmp.bytes.size(), bmp.width,
                                                        bmp.height, bmp.bands, VIPS_FORMAT_UCHAR))
                     .copy(VImage::option()->set("interpretation", VIPS_INTERPRETATION_sRGB));
  image.set(VIPS_META_LOADER, "bmp");
  return image;
}

// Reads the header. Pixels are decoded on demand, once and from the top. Only JPEG takes a `shrink`.
VImage open_image(const fs::path& path, int shrink = 1, VipsFailOn strictness = VIPS_FAIL_ON_ERROR) {
  require_readable_file(path);
  if (is_bmp(path)) return open_bmp(path);
  // Through a source, so that brackets in the name are not read as options.
  const auto source = vips::VSource::new_from_file(path.c_str());
  const char* loader = vips_foreign_find_load_source(source.get_source());
  const auto* loader_class = loader == nullptr ? nullptr : g_type_class_peek(g_type_from_name(loader));
  if (loader_class == nullptr ||
      (static_cast<const VipsOperationClass*>(loader_class)->flags & VIPS_OPERATION_BLOCKED) != 0) {
    throw InputError(path.string(),
                     ": is not an image in a format that can be read. Save it as JPEG or PNG.");
  }

  auto* options = VImage::option()->set("access", VIPS_ACCESS_SEQUENTIAL)->set("fail_on", strictness);
  if (shrink > 1) options->set("shrink", shrink);
  VImage image = VImage::new_from_source(source, "", options);
  require_few_enough_pixels(path, {image.width(), image.height()});
  return image;
}

bool is_jpeg(const VImage& image) {
  return std::string_view(image.get_string(VIPS_META_LOADER)).starts_with("jpeg");
}

// Between the stored and the upright orientation, either way.
Size reoriented(const VImage& image, Size size) {
  return vips_image_get_orientation_swap(image.get_image()) != 0 ? Size{size.height, size.width} : size;
}

Size upright_size(const VImage& image) { return reoriented(image, {image.width(), image.height()}); }

// A JPEG decodes far faster at 1/2, 1/4 or 1/8. That is a box filter, so leave a factor of two to Lanczos.
int jpeg_shrink(Size image, Size needed) {
  const std::int64_t spare = std::min(image.width / needed.width, image.height / needed.height) / 2;
  return spare >= 8 ? 8 : spare >= 4 ? 4 : spare >= 2 ? 2 : 1;
}

// libjpeg only warns about lost pixels, just as it does about the harmless quirks of many cameras.
bool tells_of_lost_pixels(std::string_view warning) {
  constexpr std::array signs = {"remature end", "bad Huffman code", "bad arithmetic code", "instead of RST"};
  return std::ranges::any_of(signs, [&](const char* sign) { return warning.find(sign) != warning.npos; });
}

void verify_jpeg(const fs::path& path, int shrink) {
  try {
    open_image(path, shrink, VIPS_FAIL_ON_WARNING).avg();
  } catch (const vips::VError& warning) {
    if (tells_of_lost_pixels(warning.what())) throw;
    vips_error_clear();
    open_image(path, shrink).avg();
  }
}

VImage to_srgb(const VImage& colour) {
  const bool integers = colour.format() == VIPS_FORMAT_UCHAR || colour.format() == VIPS_FORMAT_USHORT;
  if (integers && colour.get_typeof(VIPS_META_ICC_NAME) != 0) {
    try {
      return colour.icc_transform(
          "srgb",
          VImage::option()->set("embedded", true)->set("intent", VIPS_INTENT_PERCEPTUAL)->set("depth", 8));
    } catch (const vips::VError&) {
      vips_error_clear();  // Viewers ignore a profile that is broken or does not fit the image.
    }
  }
  return colour.colourspace(VIPS_INTERPRETATION_sRGB);
}

int colour_bands(const VImage& image) {
  return image.interpretation() == VIPS_INTERPRETATION_CMYK ? 4 : image.bands() < 3 ? 1 : 3;
}

VImage colours_of(const VImage& image) {
  return image.extract_band(0, VImage::option()->set("n", colour_bands(image)));
}

// From 0 to 1.
VImage opacity_of(const VImage& image) {
  if (image.bands() <= colour_bands(image)) return image[0].linear(0, 1);
  const double opaque = image.format() == VIPS_FORMAT_UCHAR    ? 255
                        : image.format() == VIPS_FORMAT_USHORT ? 65535
                                                               : 1;
  return image[colour_bands(image)] / opaque;
}

// Three float bands from 0 to 255. Compositing before any scaling keeps hidden colours from bleeding.
VImage srgb_on_white(const VImage& image) {
  if (image.bands() <= colour_bands(image)) return to_srgb(image).cast(VIPS_FORMAT_FLOAT);
  return (to_srgb(colours_of(image)) - 255) * opacity_of(image) + 255;
}

double ratio(std::int64_t to, int from) { return static_cast<double>(to) / from; }
VImage to_bytes(const VImage& image) { return image.rint().cast(VIPS_FORMAT_UCHAR); }

// Each side on its own, since a mask may be wider and yet lower than it must become.
VImage shrunk_to_fit(const VImage& stored, Size upright) {
  const Size most = reoriented(stored, upright);
  const double across = std::min(1.0, ratio(most.width, stored.width()));
  const double down = std::min(1.0, ratio(most.height, stored.height()));
  return across == 1 && down == 1 ? stored : stored.resize(across, VImage::option()->set("vscale", down));
}

// Turning needs the whole image in memory, so it comes after shrinking and before enlarging.
VImage turn_and_crop(const VImage& stored, const Crop& crop, Size bucket) {
  return to_bytes(stored).copy_memory().autorot().crop(
      static_cast<int>(crop.left), static_cast<int>(crop.top), static_cast<int>(bucket.width),
      static_cast<int>(bucket.height));
}

// Computes only the crop: the rest of a thin strip could be huge. The halves align the centres of pixels.
VImage enlarge_and_crop(const VImage& stored, const Crop& crop, Size bucket) {
  // A small cutout of a large photo comes here too, and all of that as floats would take gigabytes.
  const bool large = std::int64_t{stored.width()} * stored.height() > 4'000'000;
  const VImage upright = (large ? to_bytes(stored) : stored).copy_memory().autorot().cast(VIPS_FORMAT_FLOAT);
  const double across = ratio(crop.scaled.width, upright.width());
  const double down = ratio(crop.scaled.height, upright.height());
  const std::vector<int> area = {0, 0, static_cast<int>(bucket.width), static_cast<int>(bucket.height)};
  // libvips ignores an offset of over 10 million, so the crop's is given in the image's own pixels.
  return to_bytes(upright.affine({across, 0, 0, down},
                                 VImage::option()
                                     ->set("interpolate", vips::VInterpolate::new_from_name("bicubic"))
                                     ->set("extend", VIPS_EXTEND_COPY)
                                     ->set("oarea", area)
                                     ->set("idx", 0.5 - static_cast<double>(crop.left) / across)
                                     ->set("idy", 0.5 - static_cast<double>(crop.top) / down)
                                     ->set("odx", -0.5)
                                     ->set("ody", -0.5)));
}

Image pixels_from(const VImage& bytes) {
  std::size_t length = 0;
  const GlibMemory pixels(bytes.write_to_memory(&length), g_free);
  const auto* first = static_cast<const std::uint8_t*>(pixels.get());
  return {.size = {bytes.width(), bytes.height()}, .rgb = {first, first + length}};
}

// libvips only reads these pixels, and refuses a buffer that is too short.
VImage view_of(const Image& image) {
  return VImage::new_from_memory(const_cast<std::uint8_t*>(image.rgb.data()), image.rgb.size(),
                                 static_cast<int>(image.size.width), static_cast<int>(image.size.height), 3,
                                 VIPS_FORMAT_UCHAR);
}

// `convert` gives three float bands from 0 to 255.
Image load_fitted(const fs::path& path, Size bucket, const Crop& crop,
                  const std::function<VImage(const VImage&)>& convert) {
  return reading(path, [&] {
    VImage stored = open_image(path);
    const Size size = upright_size(stored);
    if (is_jpeg(stored)) stored = open_image(path, jpeg_shrink(size, crop.scaled));
    const VImage shrunk = shrunk_to_fit(convert(stored), crop.scaled);
    const VImage fitted = upright_size(shrunk) == crop.scaled ? turn_and_crop(shrunk, crop, bucket)
                                                              : enlarge_and_crop(shrunk, crop, bucket);
    return pixels_from(fitted);
  });
}

}  // namespace

void require_few_enough_pixels(const fs::path& path, Size size) {
  if (size.width * size.height <= most_image_pixels) return;
  throw InputError(path.string(), ": is ", size.width, "x", size.height, ", more than ",
                   most_image_pixels / 1'000'000, " million pixels. Scale it down.");
}

Size image_size(const fs::path& path) {
  return reading(path, [&] { return upright_size(open_image(path)); });
}

Size verify_image(const fs::path& path) {
  return reading(path, [&] {
    const VImage image = open_image(path);
    const Size size = upright_size(image);
    is_jpeg(image) ? verify_jpeg(path, jpeg_shrink(size, {1, 1})) : void(image.avg());
    return size;
  });
}

Image load_image(const fs::path& path, Size bucket) {
  return load_image(path, bucket, central_crop(image_size(path), bucket));
}

Image load_image(const fs::path& path, Size bucket, const Crop& crop, const Cutout& cutout) {
  const int turns = cutout.quarter_turns;
  return turned(load_fitted(path, turned(bucket, turns), cutout.uncut(crop, bucket), srgb_on_white), turns);
}

Image turned(Image image, int quarter_turns) {
  if (quarter_turns == 0) return image;
  start_vips();
  constexpr std::array angles = {VIPS_ANGLE_D0, VIPS_ANGLE_D90, VIPS_ANGLE_D180, VIPS_ANGLE_D270};
  return pixels_from(view_of(image).rot(angles.at(quarter_turns)));
}

Image load_mask(const fs::path& path, MaskChannel channel, Size bucket, const Crop& crop) {
  return load_fitted(path, bucket, crop, [&](const VImage& image) {
    // What is transparent in a mask does not train. Its greys are weights, which no colour profile may bend.
    const VImage weight =
        channel == MaskChannel::opacity
            ? opacity_of(image) * 255
            : colours_of(image).colourspace(VIPS_INTERPRETATION_sRGB).bandmean() * opacity_of(image);
    return VImage::bandjoin({weight, weight, weight});
  });
}

void save_png(const Image& image, const fs::path& path) {
  start_vips();
  void* start = nullptr;
  std::size_t length = 0;
  try {
    view_of(image)
        .copy(VImage::option()->set("interpretation", VIPS_INTERPRETATION_sRGB))
        .write_to_buffer(".png", &start, &length);
  } catch (const vips::VError& error) {
    throw RunError(path.string(), ": cannot be encoded as PNG: ", trim(error.what()), ".");
  }
  const GlibMemory encoded(start, g_free);
  write_atomically(path, std::string_view(static_cast<const char*>(encoded.get()), length));
}

}  // namespace halftune
