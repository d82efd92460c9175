#include "base/text_encoding.h"

#include <bit>

#include "tests/support/test_files.h"

namespace halftune {
namespace {

std::string utf16(std::u16string_view units, std::endian order) {
  std::string bytes;
  for (const char16_t unit : units) {
    const auto high = static_cast<char>(unit >> 8U);
    const auto low = static_cast<char>(unit & 0xFFU);
    bytes += order == std::endian::big ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

TEST(DecodeText, KeepsUtf8AndDropsItsMark) {
  EXPECT_EQ(decode_text(""), "");
  EXPECT_EQ(decode_text("it’s 猫 🐕"), "it’s 猫 🐕");
  EXPECT_EQ(decode_text("\xEF\xBB\xBFit’s"), "it’s");
  EXPECT_EQ(decode_text("\xEF\xBB\xBF猫\x92s"), "猫’s");
}

TEST(DecodeText, ReadsUtf16InBothOrdersWithOrWithoutAMark) {
  for (const auto order : {std::endian::little, std::endian::big}) {
    EXPECT_EQ(decode_text(utf16(u"\uFEFF猫🐕", order)), "猫🐕");
    EXPECT_EQ(decode_text(utf16(u"it’s 猫\r\n", order)), "it’s 猫\n");
    EXPECT_EQ(decode_text(utf16(u"\uFEFFx\xD800y", order)), "x\uFFFDy");
  }
}

TEST(DecodeText, TakesAnythingElseForWindows1252) {
  EXPECT_EQ(decode_text("it\x92s caf\xE9 \x80 \x9F"), "it’s café € Ÿ");
  EXPECT_EQ(decode_text("\xC0\xAF"), "À¯") << "an overlong form is not UTF-8";
  EXPECT_EQ(decode_text("\xED\xA1\xA1"), "í¡¡") << "nor is a surrogate";
}

TEST(DecodeText, EndsLinesOneWay) { EXPECT_EQ(decode_text("a\r\nb\rc\n\nd\r\n\r\n"), "a\nb\nc\n\nd\n\n"); }

}  // namespace
}  // namespace halftune
