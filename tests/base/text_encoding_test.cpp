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

auto decoding(const std::string& bytes, const std::string& encoding = "") {
  return [=] { decode_dataset_text(bytes, "a.txt", encoding); };
}

TEST(DecodeText, KeepsUtf8AndDropsItsMark) {
  EXPECT_EQ(decode_text(""), "");
  EXPECT_EQ(decode_text("it’s 猫 🐕"), "it’s 猫 🐕");
  EXPECT_EQ(decode_text("\xEF\xBB\xBFit’s"), "it’s");
  const std::string longer = replace_all(std::string(5000, 'x'), "x", "猫🐕é");
  EXPECT_EQ(decode_text(longer), longer);
  EXPECT_EQ(decode_text(recode_text("\uFEFF" + longer, "UTF-8", "UTF-32LE")), longer);
}

TEST(DecodeText, ReadsUtf16InBothOrdersByItsMarkOrItsName) {
  for (const auto order : {std::endian::little, std::endian::big}) {
    EXPECT_EQ(decode_dataset_text(utf16(u"\uFEFF猫🐕", order), "", "gbk"), "猫🐕");
    const std::string unmarked = utf16(u"it is\r\n", order);
    EXPECT_THAT(decoding(unmarked), refuses_with("a.txt, line 1: is not text in UTF-8"));
    EXPECT_EQ(decode_dataset_text(unmarked, "", order == std::endian::big ? "utf-16-be" : "utf_16_le"),
              "it is\n");
    EXPECT_THAT(decoding(utf16(u"\uFEFF\nx\xD800y", order)), refuses_with("line 2: is not text in UTF-16"));
  }
}

TEST(DecodeText, RefusesAnythingElseByLine) {
  // An overlong form, a surrogate and half a character are not UTF-8 either.
  for (const char* bytes : {"it\x92s", "猫\x92s", "\xC0\xAF", "\xED\xA1\xA1", "\xE7\x8C"}) {
    EXPECT_THAT(
        decoding(concat("é\r\n\r", bytes)),
        refuses_with("a.txt, line 3: is not text in UTF-8. Save it as UTF-8, or set dataset.encoding"));
  }
  EXPECT_THAT(decoding("a\n\xC3 ", "gbk"), refuses_with("line 2: is not text in gbk"));
  EXPECT_THAT(decoding(std::string("\x08\0\0\0\x01\x02\xFF", 7), "latin-1"), refuses_with("is not text"));
}

TEST(DecodeText, TheNamedEncodingIsThatOfFilesThatAreNotUtf8) {
  EXPECT_EQ(decode_dataset_text("it\x92s caf\xE9 \x80", "", "cp1252"), "it’s café €");
  EXPECT_EQ(decode_dataset_text("\x94\x92\\n", "", "Shift_JIS"), "白\\n");
  for (const char* encoding :
       {"windows-1252", "windows-1251", "gbk", "shift-jis", "big5", "euc-kr", "utf8"}) {
    EXPECT_TRUE(is_encoding_name(encoding));
    EXPECT_EQ(decode_dataset_text("it’s 白い猫", "", encoding), "it’s 白い猫") << encoding;
  }
  EXPECT_EQ(decode_dataset_text("\xC3\xA8", "", "gbk"), "猫") << "which is also è in UTF-8";
  EXPECT_FALSE(is_encoding_name("ansi-ish"));
}

TEST(DecodeText, AnyNameCanBePrinted) { EXPECT_EQ(printable_text("犬/caf\xE9\r\xE7\x8C"), "犬/café\rçŒ"); }

TEST(DecodeText, EndsLinesOneWay) { EXPECT_EQ(decode_text("a\r\nb\rc\n\nd\r\n\r\n"), "a\nb\nc\n\nd\n\n"); }

}  // namespace
}  // namespace halftune
