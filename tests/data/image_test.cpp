#include "data/images/image.h"

#include <array>
#include <csignal>
#include <future>
#include <utility>
#include <vips/vips8>

#include "tests/support/test_files.h"

namespace halftune {
namespace {

using vips::VImage;

class Images : public testing::Test {
 protected:
  static void SetUpTestSuite() { ASSERT_EQ(VIPS_INIT("test-data"), 0); }

  static VImage plain(const std::vector<double>& colour,
                      VipsInterpretation space = VIPS_INTERPRETATION_sRGB) {
    const bool deep = space == VIPS_INTERPRETATION_GREY16 || space == VIPS_INTERPRETATION_RGB16;
    return (VImage::black(64, 64) + colour)
        .cast(deep ? VIPS_FORMAT_USHORT : VIPS_FORMAT_UCHAR)
        .copy(VImage::option()->set("interpretation", space));
  }

  static VImage noise(int width, int height) {
    const auto band = [&](int seed) {
      return VImage::gaussnoise(width, height, VImage::option()->set("seed", seed)->set("sigma", 60.0));
    };
    return VImage::bandjoin({band(1), band(2), band(3)})
        .cast(VIPS_FORMAT_UCHAR)
        .copy(VImage::option()->set("interpretation", VIPS_INTERPRETATION_sRGB))
        .copy_memory();
  }

  static std::string encoded(const VImage& image, const char* format) {
    void* start = nullptr;
    std::size_t length = 0;
    image.write_to_buffer(format, &start, &length);
    std::string bytes(static_cast<const char*>(start), length);
    g_free(start);
    return bytes;
  }

  // Named .jpg whatever the format, since only the content may count.
  fs::path saved(const VImage& image, const char* format) const {
    return folder.write("image.jpg", encoded(image, format));
  }

  ScratchFolder folder;
};

void expect_colour(const fs::path& path, const std::array<int, 3>& colour, int tolerance) {
  EXPECT_NO_THROW(verify_image(path));
  for (const Size bucket : {Size{24, 16}, Size{64, 64}, Size{80, 96}}) {
    const Image image = load_image(path, bucket);
    ASSERT_EQ(std::ssize(image.rgb), bucket.width * bucket.height * 3);
    for (std::size_t at = 0; at < image.rgb.size(); ++at) {
      ASSERT_NEAR(image.rgb[at], colour.at(at % 3), tolerance);
    }
  }
}

double mean_difference(const Image& first, const Image& second) {
  double sum = 0;
  for (std::size_t at = 0; at < first.rgb.size(); ++at) sum += std::abs(first.rgb[at] - second.rgb.at(at));
  return sum / static_cast<double>(first.rgb.size());
}

TEST_F(Images, AreReadByContentWhateverTheirName) {
  for (const char* format :
       {".jpg", ".png", ".png[palette]", ".png[interlace]", ".webp[lossless]", ".tif", ".gif"}) {
    SCOPED_TRACE(format);
    expect_colour(saved(plain({200, 100, 50}), format), {200, 100, 50}, 3);
  }
  expect_colour(folder.write("a[1].jpg[shrink=2]", encoded(plain({1, 2, 3}), ".png")), {1, 2, 3}, 0);
}

TEST_F(Images, AvifHeicAndJpegXlLookAsInAViewer) {
  for (const char* format : {".jxl", ".avif", ".heic"}) {
    SCOPED_TRACE(format);
    try {
      encoded(plain({0, 0, 0}), format);
    } catch (const vips::VError&) {
      GTEST_SKIP() << "libvips cannot write " << format;
    }
    expect_colour(saved(plain({200, 100, 50}), format), {200, 100, 50}, 8);
    expect_colour(saved(plain({90}, VIPS_INTERPRETATION_B_W), format), {90, 90, 90}, 8);
    expect_colour(saved(plain({51400, 25700, 12850}, VIPS_INTERPRETATION_RGB16), format), {200, 100, 50}, 8);
    expect_colour(saved(plain({200, 100, 50, 51}), format), {244, 224, 214}, 8);
    const std::string whole = encoded(noise(96, 96), format);
    for (const std::size_t percent : {50, 98}) {
      const fs::path cut = folder.write("cut", whole.substr(0, whole.size() * percent / 100));
      EXPECT_THAT([&] { verify_image(cut); }, refuses_with("cut: is ")) << percent;
    }
  }
}

// 3x2 in 24 bits. The first row in the file is red, and the second blue.
std::string bmp_file(std::int32_t height, std::int32_t compression = 0) {
  const std::array<std::int32_t, 13> header = {78, 0, 54, 40, 3, height, 1 | 24 << 16, compression, 24};
  std::string bytes = "BM" + std::string(reinterpret_cast<const char*>(header.data()), sizeof header);
  bytes.append("\0\0\xFF\0\0\xFF\0\0\xFF\0\0\0", 12).append("\xFF\0\0\xFF\0\0\xFF\0\0\0\0\0", 12);
  return bytes;
}

TEST_F(Images, BmpIsReadEitherWayUp) {
  EXPECT_EQ(load_image(folder.write("up.bmp", bmp_file(2)), {3, 2}).rgb.at(2), 255);
  EXPECT_EQ(load_image(folder.write("down.bmp", bmp_file(-2)), {3, 2}).rgb.at(0), 255);
  EXPECT_EQ(image_size(folder / "down.bmp"), (Size{3, 2}));
  for (const std::string& bytes :
       {bmp_file(2).substr(0, 70), bmp_file(2, 1), bmp_file(1 << 20), bmp_file(0), std::string("BM")}) {
    EXPECT_THAT([&] { verify_image(folder.write("bad.bmp", bytes)); },
                refuses_with("bad.bmp: is a BMP that"));
  }
}

TEST_F(Images, ABmpOfRunsIsRead) {
  // 4x2, with black, red and blue. The lower row is a run of red, and the upper one is spelled out.
  const auto file = [](std::int32_t bits, const std::vector<char>& runs) {
    const std::array<std::int32_t, 16> header = {0, 0, 66, 40, 4, 2, 1 | bits << 16, bits == 8 ? 1 : 2,
                                                 0, 0, 0,  3,  0, 0, 0xFF0000,       0xFF};
    return "BM" + std::string(reinterpret_cast<const char*>(header.data()), sizeof header) +
           std::string(runs.begin(), runs.end());
  };
  for (const std::string& bytes : {file(8, {4, 1, 0, 0, 0, 3, 2, 0, 1, 0, 1, 2, 0, 1}),
                                   file(4, {4, 0x11, 0, 0, 0, 3, 0x20, 0x10, 1, 0x20, 0, 1})}) {
    EXPECT_THAT(load_image(folder.write("runs.bmp", bytes), {4, 2}).rgb,
                testing::ElementsAreArray(
                    {0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 0, 255, 255, 0, 0, 255, 0, 0, 255, 0, 0, 255, 0, 0}));
    EXPECT_THAT([&] { verify_image(folder.write("cut.bmp", bytes.substr(0, 72))); },
                refuses_with("incomplete"));
  }
}

// iOS 18 ties a photo's Exif both to the image and to an item that is none.
TEST_F(Images, AHeicFromIos18LoadsOrNamesTheLibraryThatItNeeds) {
  std::string bytes;
  try {
    bytes = encoded(plain({200, 100, 50}), ".heic");
  } catch (const vips::VError&) {
    GTEST_SKIP() << "libvips cannot write HEIC";
  }
  const auto grow = [&](const char* box, int by) {
    const std::size_t end = bytes.find(box);
    const int size =
        static_cast<unsigned char>(bytes.at(end - 2)) * 256 + static_cast<unsigned char>(bytes[end - 1]);
    bytes.replace(end - 2, 2, {static_cast<char>((size + by) / 256), static_cast<char>((size + by) % 256)});
    return end - 4 + size;
  };
  // The last brand makes room, so that the pixels stay where they are.
  bytes.erase(grow("ftyp", -4) - 4, 4);
  bytes.insert(grow("hdlr", 2), 2, '\0');
  const std::size_t reference = bytes.find("cdsc");
  bytes.insert(grow("cdsc", 2), bytes.substr(reference + 4, 2));
  bytes.at(reference + 7) = 2;
  grow("iref", 2);
  grow("meta", 4);
  try {
    EXPECT_EQ(verify_image(folder.write("a.heic", bytes)), (Size{64, 64}));
  } catch (const InputError& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("iOS 18 and later write, which needs libheif 1.18"));
  }
}

TEST_F(Images, AMaskGivesItsBrightnessOrOpacity) {
  const auto weight = [&](const VImage& image, MaskChannel channel) {
    const Image mask = load_mask(saved(image, ".png"), channel, {8, 8}, {.scaled = {8, 8}});
    EXPECT_THAT(mask.rgb, testing::AllOf(testing::SizeIs(8 * 8 * 3), testing::Each(mask.rgb.front())));
    return int{mask.rgb.front()};
  };
  using enum MaskChannel;
  EXPECT_EQ(weight(plain({90}, VIPS_INTERPRETATION_B_W), brightness), 90);
  EXPECT_EQ(weight(plain({90 * 257}, VIPS_INTERPRETATION_GREY16), brightness), 90);
  EXPECT_EQ(weight(plain({30, 60, 90}), brightness), 60);
  EXPECT_EQ(weight(plain({200, 200, 200, 51}), brightness), 40);
  EXPECT_EQ(weight(plain({65535, 51 * 257}, VIPS_INTERPRETATION_GREY16), brightness), 51);
  EXPECT_EQ(weight(plain({0, 0, 0, 51}), opacity), 51);
  EXPECT_EQ(weight(plain({0, 0, 0, 51 * 257}, VIPS_INTERPRETATION_RGB16), opacity), 51);
  EXPECT_EQ(weight(plain({0, 51}, VIPS_INTERPRETATION_B_W), opacity), 51);
  EXPECT_EQ(weight(plain({0, 0, 0}), opacity), 255);
}

TEST_F(Images, AMaskOfAnySizeShapeOrOrientationLiesOverItsImage) {
  const Crop crop{.scaled = {60, 40}, .left = 17, .top = 5};
  for (const auto& [width, height] :
       {std::pair{60, 40}, {30, 20}, {601, 399}, {500, 20}, {30, 700}, {60, 20}}) {
    // Upright, it brightens twice as fast to the right as downwards.
    const VImage places = VImage::xyz(width, height) + 0.5;
    const VImage ramp = (places[0] * (160.0 / width) + places[1] * (80.0 / height))
                            .rint()
                            .cast(VIPS_FORMAT_UCHAR)
                            .copy(VImage::option()->set("interpretation", VIPS_INTERPRETATION_B_W));
    VImage on_its_side = ramp.rot270().copy();
    on_its_side.set(VIPS_META_ORIENTATION, 6);
    for (const auto& [image, format] :
         {std::pair{ramp, ".png"}, {on_its_side, ".jpg[Q=100]"}, {on_its_side, ".webp[lossless]"}}) {
      const fs::path path = saved(image, format);
      const Image mask = load_mask(path, MaskChannel::brightness, {32, 32}, crop);
      EXPECT_EQ(load_image(path, {32, 32}, crop).rgb, mask.rgb);
      for (const auto& [x, y] : {std::pair{0, 0}, {31, 2}, {3, 30}, {16, 16}}) {
        EXPECT_NEAR(mask.rgb.at(static_cast<std::size_t>(y * 32 + x) * 3),
                    (x + 17.5) * 160 / 60 + (y + 5.5) * 80 / 40, 1.5)
            << width << 'x' << height << format;
      }
    }
  }
}

TEST_F(Images, AMaskIsStretchedOverAThinStripAndKeepsFineStripesGrey) {
  const VImage stripes = (VImage::xyz(3000, 8)[0] % 2 * 200)
                             .cast(VIPS_FORMAT_UCHAR)
                             .copy(VImage::option()->set("interpretation", VIPS_INTERPRETATION_B_W));
  const Image mask = load_mask(saved(stripes, ".png"), MaskChannel::brightness, {256, 1024},
                               central_crop({1, 50'000}, {256, 1024}));
  for (std::size_t x = 10; x < 246; ++x) ASSERT_NEAR(mask.rgb.at(x * 3), 100, 5);
}

TEST_F(Images, GreySixteenBitAndCmykLookAsInAViewer) {
  expect_colour(saved(plain({90}, VIPS_INTERPRETATION_B_W), ".png"), {90, 90, 90}, 0);
  expect_colour(saved(plain({90 * 257}, VIPS_INTERPRETATION_GREY16), ".png"), {90, 90, 90}, 0);
  expect_colour(saved(plain({51400, 25700, 0}, VIPS_INTERPRETATION_RGB16), ".png"), {200, 100, 0}, 0);
  const VImage cmyk = plain({180, 110, 80}).colourspace(VIPS_INTERPRETATION_CMYK);
  expect_colour(saved(cmyk, ".jpg"), {180, 110, 80}, 12);
  expect_colour(saved(cmyk, ".jpg[strip]"), {180, 110, 80}, 12);
}

TEST_F(Images, AProfileIsAppliedAndABrokenOneIgnored) {
  for (const int depth : {8, 16}) {
    const VImage wide =
        plain({220, 60, 40})
            .icc_transform("p3", VImage::option()->set("input_profile", "srgb")->set("depth", depth));
    expect_colour(saved(wide, ".png"), {220, 60, 40}, 2);
    expect_colour(saved(wide.bandjoin(depth == 8 ? 51 : 51 * 257), ".png"), {248, 216, 212}, 2);
  }
  VImage broken = plain({220, 60, 40});
  vips_image_set_blob_copy(broken.get_image(), VIPS_META_ICC_NAME, "not a profile", 13);
  expect_colour(saved(broken, ".jpg"), {220, 60, 40}, 2);
}

TEST_F(Images, TransparencyBecomesWhiteAndHiddenNoiseDoesNotBleed) {
  const VImage visible = noise(64, 64)[0] > 128;
  expect_colour(saved(visible.ifthenelse(plain({255, 255, 255}), noise(64, 64)).bandjoin(visible), ".png"),
                {255, 255, 255}, 0);
  expect_colour(saved(plain({0, 51 * 257}, VIPS_INTERPRETATION_GREY16), ".png"), {204, 204, 204}, 0);
}

TEST_F(Images, AreScaledAndCroppedAsCentralCropSays) {
  // Red and green rise evenly across and down, so each pixel tells where it came from.
  for (const Size size : {Size{30, 16}, Size{48, 32}, Size{67, 99}, Size{515, 389}, Size{1031, 2050}}) {
    const auto width = static_cast<double>(size.width);
    const auto height = static_cast<double>(size.height);
    const VImage places = VImage::xyz(static_cast<int>(size.width), static_cast<int>(size.height)) + 0.5;
    const VImage ramps = (places * std::vector{255 / width, 255 / height})
                             .rint()
                             .bandjoin(0)
                             .cast(VIPS_FORMAT_UCHAR)
                             .copy(VImage::option()->set("interpretation", VIPS_INTERPRETATION_sRGB));
    const Crop crop = central_crop(size, {40, 32});
    for (const char* format : {".png", ".jpg[Q=100]"}) {
      const Image image = load_image(saved(ramps, format), {40, 32});
      for (const std::int64_t at : {5, 16, 27}) {
        const auto* pixel = &image.rgb.at(static_cast<std::size_t>((at * 40 + at) * 3));
        const auto expected = [&](std::int64_t offset, std::int64_t side) {
          return (static_cast<double>(offset + at) + 0.5) * 255 / static_cast<double>(side);
        };
        EXPECT_NEAR(pixel[0], expected(crop.left, crop.scaled.width), 2) << size.width << format;
        EXPECT_NEAR(pixel[1], expected(crop.top, crop.scaled.height), 2) << size.width << format;
      }
    }
  }
}

TEST_F(Images, TheMiddleOfAThinStripFillsItsBucket) {
  for (const auto& [width, height] : {std::pair{1, 1}, {1, 50'000}, {50'000, 1}, {3, 50'000}, {50'000, 2}}) {
    const VImage strip = plain({200, 100, 50}).embed(width / 2 - 32, height / 2 - 32, width, height);
    expect_colour(saved(strip, ".png"), {200, 100, 50}, 0);
    EXPECT_EQ(load_image(folder / "image.jpg", {512, 2048}).rgb.back(), 50);
  }
}

TEST_F(Images, LoadTheSameOnAnyThread) {
  const fs::path path = saved(noise(901, 703), ".jpg");
  const auto load = [&] { return load_image(path, {192, 128}).rgb; };
  auto other = std::async(std::launch::async, load);
  const auto here = load();
  EXPECT_EQ(other.get(), here);
}

TEST_F(Images, ATruncatedOrDamagedFileIsNamed) {
  for (const char* format : {".jpg", ".jpg[interlace]", ".png", ".png[interlace]", ".webp", ".tif"}) {
    const std::string whole = encoded(noise(400, 400), format);
    for (const std::size_t percent : {1, 50, 98}) {
      const fs::path path = folder.write("cut.jpg", whole.substr(0, whole.size() * percent / 100));
      EXPECT_THAT([&] { verify_image(path); }, refuses_with("cut.jpg: is ")) << format << percent;
      EXPECT_THAT([&] { load_image(path, {64, 64}); }, refuses_with("cut.jpg: is ")) << format << percent;
    }
  }
  for (const char* format : {".jpg", ".png"}) {
    std::string bytes = encoded(noise(400, 400), format);
    bytes.erase(bytes.size() / 3, bytes.size() / 3);
    EXPECT_THAT([&] { verify_image(folder.write("gap", bytes)); }, refuses_with("gap: is damaged")) << format;
  }
}

TEST_F(Images, AHarmlessJpegQuirkIsAcceptedSilently) {
  std::string bytes = encoded(plain({200, 100, 50}), ".jpg[strip]");
  bytes.insert(bytes.find("\xFF\xDA"), "padding");
  testing::internal::CaptureStderr();
  expect_colour(folder.write("padded.jpg", bytes), {200, 100, 50}, 3);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(Images, OtherFilesAreRefused) {
  const std::string svg = R"(<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>)";
  for (const std::string& content : {std::string(), std::string("words"), svg}) {
    EXPECT_THAT([&] { image_size(folder.write("a.png", content)); }, refuses_with("a.png: is not an image"));
  }
  EXPECT_THAT([&] { image_size(folder / "absent.png"); }, refuses_with("absent.png: cannot be opened"));
  EXPECT_THAT([&] { image_size(folder.path()); }, refuses_with("is not a file"));

  std::string huge = encoded(plain({1, 2, 3}), ".jpg[strip]");
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  EXPECT_THAT([&] { image_size(folder.write("huge.jpg", huge)); }, refuses_with("million pixels"));
}

TEST_F(Images, ASavedPngReadsBackExactlyAndCtrlCIsUntouched) {
  const Image image{.size = {2, 1}, .rgb = {1, 2, 3, 250, 251, 252}};
  save_png(image, folder / "new" / "a[1].png");
  EXPECT_EQ(load_image(folder / "new" / "a[1].png", image.size).rgb, image.rgb);

  struct sigaction action{};
  ::sigaction(SIGINT, nullptr, &action);
  EXPECT_TRUE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
}

TEST_F(Images, EveryExifOrientationComesOutUpright) {
  const fs::path photos = shared_data("images/exif");
  SKIP_WITHOUT(photos);
  const Size size = image_size(photos / "Landscape_1.jpg");
  for (const Size bucket : {Size{96, 48}, Size{size.width + 64, 64}}) {
    const Image upright = load_image(photos / "Landscape_1.jpg", bucket);
    for (int orientation = 0; orientation <= 8; ++orientation) {
      const fs::path path = photos / concat("Landscape_", orientation, ".jpg");
      EXPECT_EQ(image_size(path), size);
      // Each photo has its own number written in the middle.
      EXPECT_LT(mean_difference(load_image(path, bucket), upright), 15) << path;
    }
  }
}

TEST_F(Images, AllOfPngSuiteLoads) {
  const fs::path suite = shared_data("images/pngsuite");
  SKIP_WITHOUT(suite);
  for (const auto& entry : fs::directory_iterator(suite)) {
    if (entry.path().extension() != ".png") continue;
    EXPECT_NO_THROW(verify_image(entry.path()));
    EXPECT_EQ(load_image(entry.path(), {16, 8}).rgb.size(), 16 * 8 * 3) << entry.path();
  }
}

}  // namespace
}  // namespace halftune
