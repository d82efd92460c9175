#include "data/picture_facts.h"

#include "data/image.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

fs::path save_grey_picture(const fs::path& path, Size size) {
  const auto length = static_cast<std::size_t>(size.width * size.height * 3);
  save_png({.size = size, .rgb = std::vector<std::uint8_t>(length, 99)}, path);
  return path;
}

TEST(PictureFacts, DependOnTheContentAndNotTheName) {
  const ScratchFolder folder;
  const PictureFacts facts = picture_facts(save_grey_picture(folder / "a.png", {24, 16}));
  EXPECT_EQ(facts.size, (Size{24, 16}));
  EXPECT_EQ(picture_facts(save_grey_picture(folder / "b.png", {24, 16})).content_hash, facts.content_hash);
  EXPECT_NE(picture_facts(save_grey_picture(folder / "c.png", {16, 24})).content_hash, facts.content_hash);
}

TEST(PictureFacts, FollowAFileThatIsReplacedDamagedOrDeleted) {
  const ScratchFolder folder;
  const fs::path path = save_grey_picture(folder / "a.png", {24, 16});
  const auto written = fs::last_write_time(path);
  EXPECT_EQ(picture_facts(path).size, (Size{24, 16}));

  fs::last_write_time(save_grey_picture(path, {16, 24}), written);
  EXPECT_EQ(picture_facts(path).size, (Size{16, 24}));
  fs::resize_file(path, fs::file_size(path) - 40);
  EXPECT_THAT([&] { picture_facts(path); }, refuses_with("a.png"));
  EXPECT_EQ(picture_facts(save_grey_picture(path, {8, 8})).size, (Size{8, 8}));
  fs::remove(path);
  EXPECT_THAT([&] { picture_facts(path); }, refuses_with("a.png"));
}

}  // namespace
}  // namespace halftune
