#include "text/reply_stream.h"

#include <gtest/gtest.h>

#include <random>

#include "base/strings.h"
#include "text/unicode.h"

namespace halftune {
namespace {

TEST(ReplyStream, HoldsBackOnlyWhatMayYetChange) {
  ReplyStream stream("<|end|>", /*trims=*/true);
  EXPECT_EQ(stream.add("\n A"), "A");
  EXPECT_EQ(stream.add(" \xE7\x8C"), "");
  EXPECT_EQ(stream.add("\xAB <|e"), " 猫");
  EXPECT_EQ(stream.add("b <"), " <|eb");
  EXPECT_FALSE(stream.met_marker());
  EXPECT_EQ(stream.add("|end|> more"), "");
  EXPECT_TRUE(stream.met_marker());
}

TEST(ReplyStream, ItsPiecesAddUpToTheWholeReplyHoweverItIsCut) {
  const std::array parts = {"a",        " ",    "\n", "猫", "\xE7", "\x8C", "🐕",
                            "\xF0\x9F", "\xFF", "<",  "<<", "é>",   "é"};
  std::mt19937 random(1);
  for (int turn = 0; turn < 2000; ++turn) {
    const std::string marker = turn % 3 == 0 ? "" : "<é>";
    const bool trims = turn % 2 == 0;
    std::string bytes;
    for (int count = 0; count < 12; ++count) bytes += parts.at(random() % parts.size());
    ReplyStream stream(marker, trims);
    std::string shown;
    for (std::size_t at = 0, size = 0; at < bytes.size() && !stream.met_marker(); at += size) {
      size = 1 + random() % 3;
      shown += stream.add(bytes.substr(at, size));
    }
    shown += stream.finish();
    if (!marker.empty()) bytes = bytes.substr(0, bytes.find(marker));
    ASSERT_EQ(shown, repaired_utf8(trims ? trim(bytes) : bytes)) << turn;
  }
}

}  // namespace
}  // namespace halftune
