#include "data/images/tags.h"

#include "tests/support/test_files.h"

namespace halftune {
namespace {

TEST(Tags, AreTheTrimmedPartsBetweenCommas) {
  EXPECT_THAT(tags_of(" a dog ,, on grass,\t"), testing::ElementsAre("a dog", "on grass"));
  EXPECT_THAT(tags_of(""), testing::IsEmpty());
}

TEST(Tags, MatchWholeInAnyCaseAndSpacing) {
  EXPECT_TRUE(has_tag("park, Red  Hat", " red hat"));
  EXPECT_TRUE(has_tag("park,\u00A0CAFÉ", "cafe\u0301"));
  EXPECT_FALSE(has_tag("park, red hat", "hat"));
  EXPECT_FALSE(has_tag("park,,", ""));
}

TEST(Tags, AreAddedOnceAtTheEnd) {
  EXPECT_EQ(with_tags("a dog,park, ", "grass, PARK, grass"), "a dog,park, grass");
  EXPECT_EQ(with_tags("", "grass"), "grass");
  EXPECT_EQ(with_tags(" , ", "grass"), "grass");
}

TEST(Tags, AreRemovedWhereverTheyStand) {
  EXPECT_EQ(without_tags("Park, a dog, park, parking, grass", "park, grass"), "a dog, parking");
  EXPECT_EQ(without_tags("park", "park"), "");
}

TEST(Tags, AreReplacedInPlaceAndNeverDoubled) {
  EXPECT_EQ(with_tag_replaced("a, dog, b", "DOG", "hound, brown"), "a, hound, brown, b");
  EXPECT_EQ(with_tag_replaced("a, dog, b", "dog", "Dog"), "a, Dog, b");
  EXPECT_EQ(with_tag_replaced("a, dog, b", "dog", "b"), "a, b");
  EXPECT_EQ(with_tag_replaced("a, dog, b", "dog", ""), "a, b");
}

TEST(Tags, ACaptionWithNothingToChangeKeepsItsSpacing) {
  const std::string caption = "a dog ,park,, ";
  EXPECT_EQ(with_tags(caption, "Park"), caption);
  EXPECT_EQ(with_tags(caption, " , "), caption);
  EXPECT_EQ(without_tags(caption, "dog"), caption);
  EXPECT_EQ(with_tag_replaced(caption, "dog", "cat"), caption);
  EXPECT_EQ(with_tag_replaced(caption, "park", "park"), caption);
}

TEST(Tags, AreCountedOnceForEachCaption) {
  EXPECT_THAT(
      count_tags({"Park, dog, park", "park, cat", "", "\u00A0park, dog, ant"}),
      testing::ElementsAre(TagCount{"Park", 3}, TagCount{"dog", 2}, TagCount{"ant", 1}, TagCount{"cat", 1}));
}

}  // namespace
}  // namespace halftune
