#include "data/images/image_facts.h"

#include <cstdlib>
#include <future>
#include <optional>

#include "data/images/image.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

fs::path save_grey_image(const fs::path& path, Size size) {
  const auto length = static_cast<std::size_t>(size.width * size.height * 3);
  save_png({.size = size, .rgb = std::vector<std::uint8_t>(length, 99)}, path);
  return path;
}

TEST(ImageFacts, DependOnTheContentAndNotTheName) {
  const ScratchFolder folder;
  const ImageFacts facts = image_facts(save_grey_image(folder / "a.png", {24, 16}));
  EXPECT_EQ(facts.size, (Size{24, 16}));
  EXPECT_EQ(image_facts(save_grey_image(folder / "b.png", {24, 16})).content_hash, facts.content_hash);
  EXPECT_NE(image_facts(save_grey_image(folder / "c.png", {16, 24})).content_hash, facts.content_hash);
}

TEST(ImageFacts, FollowAFileThatIsReplacedDamagedOrDeleted) {
  const ScratchFolder folder;
  const fs::path path = save_grey_image(folder / "a.png", {24, 16});
  const auto written = fs::last_write_time(path);
  EXPECT_EQ(image_facts(path).size, (Size{24, 16}));

  fs::last_write_time(save_grey_image(path, {16, 24}), written);
  EXPECT_EQ(image_facts(path).size, (Size{16, 24}));
  fs::resize_file(path, fs::file_size(path) - 40);
  EXPECT_THAT([&] { image_facts(path); }, refuses_with("a.png"));
  EXPECT_EQ(image_facts(save_grey_image(path, {8, 8})).size, (Size{8, 8}));
  fs::remove(path);
  EXPECT_THAT([&] { image_facts(path); }, refuses_with("a.png"));
}

class FactsCache : public testing::Test {
 protected:
  void SetUp() override {
    if (const char* usual = std::getenv("XDG_CACHE_HOME")) usual_cache = usual;
    ::setenv("XDG_CACHE_HOME", home.path().c_str(), 1);
  }
  void TearDown() override {
    usual_cache ? ::setenv("XDG_CACHE_HOME", usual_cache->c_str(), 1) : ::unsetenv("XDG_CACHE_HOME");
  }

  static ImageFacts facts(std::int64_t number) { return {{number, 7}, std::string(32, 'a')}; }
  static std::int64_t width(const fs::path& path, const std::string& version = "1") {
    return cached_facts(path, version).value_or(ImageFacts()).size.width;
  }

  ScratchFolder home;
  fs::path file = home / "halftune/picture-facts-1";
  std::optional<std::string> usual_cache;
};

TEST_F(FactsCache, AnswersOnlyForTheSamePathAndVersion) {
  EXPECT_EQ(width("/a.png"), 0);
  cache_facts("/a.png", "1", facts(5));
  EXPECT_EQ(width("/a.png"), 5);
  EXPECT_EQ(cached_facts("/a.png", "1")->content_hash, facts(5).content_hash);
  EXPECT_EQ(width("/b.png"), 0);
  EXPECT_EQ(width("/a.png", "2"), 0);
  cache_facts("/a.png", "2", facts(6));
  EXPECT_EQ(width("/a.png", "2"), 6);
}

TEST_F(FactsCache, DamageIsNoticedAndMended) {
  cache_facts("/a.png", "1", facts(5));
  const std::string whole = read_file(file);
  std::string flipped = whole;
  flipped.at(whole.find(facts(5).content_hash)) = 'b';
  for (const std::string& damaged :
       {flipped, whole.substr(0, whole.size() - 1), std::string(whole.size() + 2000, 'z')}) {
    write_atomically(file, damaged);
    EXPECT_EQ(width("/a.png"), 0);
    cache_facts("/a.png", "1", facts(5));
    EXPECT_EQ(width("/a.png"), 5);
  }
}

TEST_F(FactsCache, OneThatCannotBeWrittenDoesNoHarm) {
  home.write("halftune", "a file, where the folder should be");
  EXPECT_EQ(image_facts(save_grey_image(home / "a.png", {24, 16})).size, (Size{24, 16}));
}

TEST_F(FactsCache, WritersAtOnceNeverGiveAWrongAnswer) {
  constexpr int count = 2000;
  const auto fill = [](const std::string& version, int offset) {
    for (int number = 1; number <= count; ++number)
      cache_facts(concat("/", number), version, facts(number + offset));
  };
  auto other = std::async(std::launch::async, fill, "2", count);
  fill("1", 0);
  other.get();
  int found = 0;
  for (int number = 1; number <= count; ++number) {
    const fs::path path = concat("/", number);
    ASSERT_THAT(width(path), testing::AnyOf(0, number));
    ASSERT_THAT(width(path, "2"), testing::AnyOf(0, number + count));
    if (width(path) + width(path, "2") > 0) ++found;
  }
  EXPECT_GT(found, count * 0.99);
  EXPECT_LE(fs::file_size(file), 20 << 20);
}

}  // namespace
}  // namespace halftune
