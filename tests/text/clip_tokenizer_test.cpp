#include "text/clip_tokenizer.h"

#include <rapidcheck/gtest.h>

#include <chrono>
#include <numeric>

#include "tests/support/mutation.h"
#include "tests/support/parser_promises.h"
#include "tests/support/test_files.h"
#include "text/unicode.h"

namespace halftune {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using Ids = std::vector<std::int64_t>;

const ClipTokenizer& shared_tokenizer() {
  static const ClipTokenizer tokenizer;
  return tokenizer;
}

Ids encode(std::string_view text) { return shared_tokenizer().encode(text); }

std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int done = 0; done < times; ++done) all += text;
  return all;
}

// Expected ids come from transformers' CLIPTokenizerFast.
TEST(ClipTokenizer, EncodesOrdinaryCaptions) {
  EXPECT_THAT(encode("a photo of sks dog"), ElementsAre(320, 1125, 539, 48136, 1929));
  EXPECT_THAT(encode("1girl, long_hair 2024"),
              ElementsAre(272, 1611, 267, 1538, 318, 2225, 273, 271, 273, 275));
  EXPECT_THAT(encode("it's café"), ElementsAre(585, 568, 15304));
  EXPECT_THAT(encode("wow! cat"), ElementsAre(2781, 256, 2368));
  EXPECT_THAT(encode(""), IsEmpty());
}

TEST(ClipTokenizer, EncodesOtherScriptsAndEmoji) {
  EXPECT_THAT(encode("猫が好き"), ElementsAre(163, 234, 104, 4813, 234, 29290, 121, 4813, 491));
  EXPECT_THAT(encode("ΟΔΟΣ"), ElementsAre(138, 123, 138, 112, 138, 123, 139, 481));
  EXPECT_THAT(encode("İzmir"), ElementsAre(328, 16384, 89, 6585));
  EXPECT_THAT(encode("Привет"), ElementsAre(26302, 16370, 29503, 110, 22176, 141, 480));
  EXPECT_THAT(encode("🐕❤️"), ElementsAre(2074, 243, 1752));
  EXPECT_THAT(encode("We'll ½ it’s"), ElementsAre(649, 1342, 33613, 585, 728, 503, 338));
}

TEST(ClipTokenizer, IgnoresCaseSpacingAndHowAccentsAreStored) {
  EXPECT_EQ(encode("\t IT'S\u00A0\n\u3000CAFE\u0301 "), encode("it's café"));
}

TEST(ClipTokenizer, TakesSpecialTokensLiterally) {
  EXPECT_THAT(encode("<|startoftext|>wow!<|EndOfText|>cat"), ElementsAre(49406, 2781, 256, 49407, 2368));
}

TEST(ClipTokenizer, ReplacesBytesThatAreNotUtf8) {
  EXPECT_EQ(encode("a \xFF b \xE2"), encode("a \uFFFD b \uFFFD"));
  EXPECT_EQ(encode(std::string_view("a\0dog", 5)).back(), 1929);
}

TEST(ClipTokenizer, EncodesHugeWordsQuickly) {
  const auto start = std::chrono::steady_clock::now();
  for (const std::string_view unit : {"a", "the", "7", "<|", "\u0301\u0316"}) {
    EXPECT_FALSE(encode(repeated(unit, 100'000)).empty());
  }
  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(20));
}

RC_GTEST_PROP(ClipTokenizer, AnyBytesGiveKnownIds, (const std::string& bytes)) {
  RC_ASSERT(
      tokenizes_soundly(shared_tokenizer(), bytes + mutated("it's <|endoftext|> İ 猫 🐕 e\u0301\u0316")));
}

RC_GTEST_PROP(ClipTokenizer, TextsWithASpaceBetweenThemAreEncodedApart,
              (const std::string& left, const std::string& right)) {
  Ids apart = encode(left);
  for (const std::int64_t id : encode(right)) apart.push_back(id);
  RC_ASSERT(encode(left + " " + right) == apart);
}

TEST(ClipTokenizer, RefusesADamagedMergesFile) {
  const ScratchFolder folder;
  const std::string merges = read_file(resource_path("clip-merges.txt"));
  EXPECT_THAT([&] { ClipTokenizer{folder.write("cut.txt", merges.substr(0, 999))}; },
              refuses_with("cut.txt"));
  EXPECT_THAT([&] { ClipTokenizer{folder.write("shifted.txt", "#\n" + merges)}; }, refuses_with("line 2 "));
}

TEST(ClipPieces, AnEmptyCaptionIsOnePaddedPiece) {
  Ids expected = {49406, 49407};
  expected.resize(77, 0);
  EXPECT_THAT(clip_pieces({}, 0), ElementsAre(expected));
}

TEST(ClipPieces, AllOfALongCaptionIsKept) {
  Ids ids(200);
  std::iota(ids.begin(), ids.end(), 1);
  const auto pieces = clip_pieces(ids, 0);
  ASSERT_THAT(pieces, testing::AllOf(SizeIs(3), Each(SizeIs(77))));
  Ids kept;
  for (const Ids& piece : pieces) {
    EXPECT_EQ(piece.front(), ClipTokenizer::begin_id);
    kept.insert(kept.end(), piece.begin() + 1, std::find(piece.begin(), piece.end(), ClipTokenizer::end_id));
  }
  EXPECT_EQ(kept, ids);
  EXPECT_THAT(clip_pieces(Ids(75, 1), 0), SizeIs(1));
  EXPECT_THAT(clip_pieces(Ids(76, 1), 0), SizeIs(2));
}

TEST(ContainsWords, FindsWholeWordsInAnyCase) {
  EXPECT_TRUE(contains_words("A photo of SKS  Dog.", "sks dog"));
  EXPECT_TRUE(contains_words("asks, sks", "sks"));
  EXPECT_TRUE(contains_words("ÉLODIE smiles", "élodie"));
  EXPECT_TRUE(contains_words("a<toy>b", "<toy>"));
  EXPECT_FALSE(contains_words("sks dogs", "sks dog"));
  EXPECT_FALSE(contains_words("café", "caf"));
  EXPECT_FALSE(contains_words("", "sks"));
}

}  // namespace
}  // namespace halftune
