#include "project/toml_tree.h"

#include <string>

#include "tests/support/test_files.h"

namespace halftune {
namespace {

std::string toml_refusal(const std::string& text) {
  try {
    parse_toml(text);
    return "";
  } catch (const TomlError& error) {
    return concat("line ", error.line(), ": ", error.what());
  }
}

std::string toml_times(const std::string& part, int count) {
  std::string all;
  while (count-- > 0) all += part;
  return all;
}

TEST(TomlTree, ReadsWhatAWebPageHasMadeOfSpacesAndQuotes) {
  for (const char* text :
       {"name\u00A0= 'it’s a dog'", "\u3000name =\u202F\"it’s a dog\"\u200B", "name = “it’s a dog” # “a”",
        "name = „it’s a dog“", "```toml\nname = \"it’s a dog\"\n```"}) {
    EXPECT_EQ(parse_toml(text).children.at(0).scalar, SettingValue(std::string("it’s a dog"))) << text;
  }
  EXPECT_EQ(plain_toml("a = [‘D:\\b’, “c”]"), "a = ['D:\\b', \"c\"]");
  const std::string valid = "a = '''\n```\n“b”\u00A0'''  # ‘c’\u00A0\n";
  EXPECT_EQ(plain_toml(valid), valid);
}

TEST(TomlTree, NamesWhatItCannotBeSureOf) {
  EXPECT_THAT(toml_refusal("Here's your file:\n```\na = 1\n```"),
              testing::MatchesRegex("line 1: .*a remark.*"));
  for (const char* line :
       {"name = “dog", "name = \"dog”", "name = ‘it’s’", "name = “a \"b\"”", "name = “a “b” c”"}) {
    EXPECT_THAT(toml_refusal(line), testing::HasSubstr("curly quotes")) << line;
  }
}

TEST(TomlTree, DoesNotBlameThemInsideTextOrComments) {
  EXPECT_EQ(toml_refusal("name = \"“a\u00A0dog”\" # ‘b’"), "");
  for (const char* line : {"name \"“a\u00A0dog”\"", "name = dog # “b”", "name = \"it’s open"}) {
    EXPECT_THAT(toml_refusal(line), testing::HasSubstr("Write key = value")) << line;
  }
}

TEST(TomlTree, RefusesWhatIsPastALimit) {
  const std::string dotted = toml_times("a.", 200'000) + "a";
  for (const std::string& deep : {dotted + " = 1", "[" + dotted + "]", toml_times("'a'.", 100'000) + "a = 1",
                                  "a = " + toml_times("[", 200'000), "a = " + toml_times("{a = ", 100'000)}) {
    EXPECT_THAT(toml_refusal("b = '''\n''''\n" + deep),
                testing::StartsWith("line 3: the text is nested too deeply"));
  }
  EXPECT_THAT(toml_refusal(toml_times("[[a]]\n", 100'000)), testing::HasSubstr("too many keys and tables"));
}

TEST(TomlTree, LongTextsAndListsAreWithinTheLimits) {
  const std::string brackets = toml_times("[.", 100);
  EXPECT_EQ(
      toml_refusal(concat("a = \"\\\"", brackets, "\" # ", brackets, "\nb = \"\"\"\n", brackets, "\"\"\"")),
      "");
  const TomlNode list = parse_toml("a = [" + toml_times("'é.png',", 100'000) + "'last']").children.at(0);
  EXPECT_EQ(list.children.back().spelling, "'last'");
}

}  // namespace
}  // namespace halftune
