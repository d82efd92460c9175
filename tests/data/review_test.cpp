#include <vips/vips8>

#include "data/images/review/duplicates.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

class Review : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* cache = std::getenv("XDG_CACHE_HOME")) earlier_cache_ = cache;
    ::setenv("XDG_CACHE_HOME", folder.path().c_str(), 1);
    SKIP_WITHOUT(shared_data("images/dreambooth"));
    image_size(photo("dog/00"));  // starts libvips
  }
  void TearDown() override {
    earlier_cache_.empty() ? ::unsetenv("XDG_CACHE_HOME")
                           : ::setenv("XDG_CACHE_HOME", earlier_cache_.c_str(), 1);
  }

  static fs::path photo(const std::string& name) { return shared_data("images/dreambooth/" + name + ".jpg"); }

  ImageDigest changed(const std::string& name,
                      const std::function<vips::VImage(const vips::VImage&)>& change) {
    const fs::path path = first_free_path(folder / "changed", ".jpg");
    change(vips::VImage::thumbnail(photo(name).c_str(), 640).copy_memory()).jpegsave(path.c_str());
    return digest_of(path);
  }

  ScratchFolder folder;

 private:
  std::string earlier_cache_;
};

TEST_F(Review, RealPhotosAreNeitherBlurredNorDuplicates) {
  std::vector<ImageDigest> digests;
  for (const auto& entry : fs::recursive_directory_iterator(shared_data("images/dreambooth"))) {
    if (entry.path().extension() != ".jpg") continue;
    EXPECT_FALSE(digests.emplace_back(digest_of(entry.path())).blurred()) << entry.path();
  }
  EXPECT_THAT(near_duplicates(digests, {{0, 1}, {2, 3}}),
              testing::AllOf(testing::SizeIs(14), testing::Each(std::nullopt)));
}

TEST_F(Review, FindsSoftAndShakenPhotos) {
  vips::VImage shake = vips::VImage::new_matrix(14, 1).new_from_image(1.0 / 14);
  for (const char* name : {"dog/02", "duck_toy/00", "teapot/03"}) {
    EXPECT_TRUE(changed(name, [](const auto& image) { return image.gaussblur(3); }).blurred()) << name;
    EXPECT_TRUE(changed(name, [&](const auto& image) { return image.conv(shake); }).blurred()) << name;
    EXPECT_FALSE(changed(name, [](const auto& image) { return image * 0.3; }).blurred()) << name;
  }
}

TEST_F(Review, CopiesPointToTheBestOfTheirGroup) {
  const std::vector<ImageDigest> digests = {
      changed("dog/02", [](const auto& image) { return image.resize(0.5); }),
      changed("dog/02", [](const auto& image) { return image.resize(2).gaussblur(6); }),
      digest_of(photo("dog/02")),
      changed("dog/02", [](const auto& image) { return image.fliphor() * 0.7; }),
      changed("dog/02", [](const auto& image) { return image.crop(100, 20, 500, 560); }),
      digest_of(photo("dog/03")),
      {}};
  const auto none = std::nullopt;
  EXPECT_THAT(near_duplicates(digests), testing::ElementsAre(2, 2, none, 2, none, none, none));
  EXPECT_THAT(near_duplicates(digests, {{4, 3}, {5, 2}, {6, 2}}),
              testing::ElementsAre(2, 2, none, 2, 2, none, none));
}

TEST_F(Review, BlankAndTinyImagesHaveNoFlaws) {
  std::vector<ImageDigest> digests;
  for (const Size size : {Size{1, 1}, Size{3000, 1}, Size{2, 90}, Size{80, 80}}) {
    const fs::path path = first_free_path(folder / "blank", ".png");
    save_png({size, std::vector<std::uint8_t>(3 * size.width * size.height, size.height)}, path);
    EXPECT_FALSE(digests.emplace_back(digest_of(path)).blurred());
  }
  digests.push_back(digest_of(photo("dog/00")));
  EXPECT_THAT(near_duplicates(digests, {{0, 1}, {1, 2}, {2, 3}, {1, 4}, {0, 4}}),
              testing::Each(std::nullopt));
}

TEST_F(Review, ADigestIsKeptAndADamagedOneIsMadeAgain) {
  const ImageDigest first = digest_of(photo("dog/00"));
  const fs::path entry = fs::directory_iterator(cache_folder() / "encoded")->path();
  const std::string content = read_file(entry);
  const auto long_ago = fs::last_write_time(entry) - std::chrono::hours(1);
  fs::last_write_time(entry, long_ago);
  EXPECT_EQ(digest_of(photo("dog/00")).miniature.grey, first.miniature.grey);
  EXPECT_EQ(fs::last_write_time(entry), long_ago);
  fs::resize_file(entry, 100);
  EXPECT_EQ(digest_of(photo("dog/00")).sharpness, first.sharpness);
  EXPECT_EQ(read_file(entry), content);
}

}  // namespace
}  // namespace halftune
