#include "data/images/augmentation.h"

#include <set>

#include "data/images/tags.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

constexpr std::uint64_t looks_to_count = 2000;

std::multiset<std::string> captions_seen(const std::string& caption, const std::string& trigger,
                                         const CaptionVariation& variation) {
  std::multiset<std::string> seen;
  for (std::uint64_t seed = 0; seed < looks_to_count; ++seed)
    seen.insert(varied_caption(caption, trigger, variation, seed));
  return seen;
}

double share_of(const std::multiset<std::string>& seen, const std::string& caption) {
  return static_cast<double>(seen.count(caption)) / looks_to_count;
}

TEST(VariedCaption, IsLeftAsWrittenUnlessAsked) {
  EXPECT_EQ(share_of(captions_seen("a,b ,  c.", "sks", {.kept = 1}), "sks, a,b ,  c."), 1);
}

TEST(VariedCaption, ShufflesAllButTheKeptTagsEvenly) {
  const auto seen = captions_seen("first,a, b ,c", "sks", {.shuffle = true, .kept = 1});
  for (const char* order : {"a, b, c", "a, c, b", "b, a, c", "b, c, a", "c, a, b", "c, b, a"}) {
    EXPECT_NEAR(share_of(seen, std::string("sks, first, ") + order), 1.0 / 6, 0.03);
  }
  EXPECT_EQ(share_of(captions_seen("a, b", "", {.shuffle = true, .kept = 9}), "a, b"), 1);
}

TEST(VariedCaption, DropsEachLooseTagAtItsRateButNeverTheTrigger) {
  const auto seen = captions_seen("first, a, b", "", {.kept = 1, .tag_dropout = 0.2});
  EXPECT_NEAR(share_of(seen, "first, a, b"), 0.64, 0.03);
  EXPECT_NEAR(share_of(seen, "first"), 0.04, 0.015);
  EXPECT_EQ(share_of(captions_seen("a, sks dog, b", "sks dog", {.tag_dropout = 1}), "sks dog"), 1);
}

TEST(VariedCaption, DropsTheWholeCaptionWithItsTrigger) {
  EXPECT_NEAR(share_of(captions_seen("a", "sks", {.caption_dropout = 0.3}), ""), 0.3, 0.03);
}

TEST(RandomCrop, ReachesEveryPlaceAndStaysInside) {
  std::set<std::int64_t> lefts;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Crop crop = random_crop({136, 128}, {64, 64}, seed);
    EXPECT_EQ(crop.scaled, (Size{68, 64}));
    EXPECT_EQ(crop.top, 0);
    lefts.insert(crop.left);
  }
  EXPECT_THAT(lefts, testing::ElementsAre(0, 1, 2, 3, 4));
}

std::set<std::string> captions_drawn(const std::string& caption, const CaptionVariation& variation = {}) {
  std::set<std::string> drawn;
  for (std::uint64_t seed = 0; seed < 200; ++seed)
    drawn.insert(varied_caption(caption, "sks", variation, seed));
  return drawn;
}

TEST(CaptionMarks, AWildcardGivesOneOfItsChoices) {
  using testing::UnorderedElementsAre;
  EXPECT_THAT(captions_drawn("a {red|{dark|pale} blue} [trigger], {outside|}"),
              UnorderedElementsAre("a red sks", "a dark blue sks", "a pale blue sks", "a red sks, outside",
                                   "a dark blue sks, outside", "a pale blue sks, outside"));
  EXPECT_THAT(captions_drawn("{{[name]}} {a|b}"), UnorderedElementsAre("{sks} a", "{sks} b"));
  for (const char* plain : {"sks,{best},:|, ||_||", R"(sks {"a": {"b": "c|d"}})", "sks {a|b"})
    EXPECT_THAT(captions_drawn(plain), UnorderedElementsAre(plain));
}

TEST(CaptionMarks, SeparatorsHoldTagsInPlaceOrTogether) {
  using testing::UnorderedElementsAre;
  const std::string caption = "sks, a ||| b, c;;;d ||| e";
  EXPECT_THAT(captions_drawn(caption), UnorderedElementsAre("sks, a, b, c, d, e"));
  EXPECT_THAT(captions_drawn(caption, {.shuffle = true, .kept = 3}),
              UnorderedElementsAre("sks, a, b, c, d, e", "sks, a, c, d, b, e"));
  EXPECT_THAT(captions_drawn(caption, {.tag_dropout = 0.5}),
              UnorderedElementsAre("sks, a, b, c, d, e", "sks, a, c, d, e", "sks, a, b, e", "sks, a, e"));
}

}  // namespace
}  // namespace halftune
