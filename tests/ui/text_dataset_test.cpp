#include <QPlainTextEdit>
#include <QTextBlock>
#include <QTextEdit>
#include <QTimer>
#include <ctime>

#include "tests/ui/support/desk.h"
#include "tests/ui/support/tiny_language_model.h"
#include "ui/common/theme.h"

namespace halftune {
namespace {

class TextDatasetTest : public testing::Test {
 protected:
  // With what is highlighted in square brackets.
  static std::string highlighted(const QTextDocument* document) {
    QString text;
    for (QTextBlock block = document->begin(); block.isValid(); block = block.next()) {
      for (auto part = block.begin(); !part.atEnd(); ++part) {
        const bool trains = part.fragment().charFormat().background() == colours().trained;
        text += trains ? '[' + part.fragment().text() + ']' : part.fragment().text();
      }
    }
    return text.toStdString();
  }

  std::string shown_example() { return highlighted(desk.find<QPlainTextEdit>("Example")->document()); }

  void wait_for_example(const std::string& part) {
    wait_until(part, [&] { return shown_example().find(part) != std::string::npos; });
  }

  Desk desk;
  fs::path project = desk.write_text_project("steps = 4\n[validation]\nshare = 0.1");
};

TEST_F(TextDatasetTest, AnExampleIsShownAsTheModelSeesItInEitherTheme) {
  desk.open(project);
  desk.wait_for("20 examples · 2 for validation");
  desk.enter("Search the examples", "BOX 10?");
  desk.wait_for("chats.jsonl, line 10");
  EXPECT_EQ(highlighted(desk.find<QTextEdit>("Conversation")->document()),
            "UserWhat is in box 10?Assistant · trained on[犬 bones.]");
  desk.click("Raw tokens");
  const std::string expected =
      "<|im_start|>user↵What is in box 10?<|im_end|>↵<|im_start|>assistant↵[犬 bones.<|im_end|>]";
  EXPECT_THAT(shown_example(), testing::StartsWith(expected));
  EXPECT_TRUE(desk.shows("1 of 20 examples"));
  EXPECT_TRUE(desk.shows("tokens, 11 "));
  desk.click("Theme");
  EXPECT_THAT(shown_example(), testing::StartsWith(expected));

  desk.click("Settings");
  desk.show_section("All settings");
  desk.pick("Train on", "all");
  desk.click("Dataset");
  wait_for_example("[What is in box 10?");
}

TEST_F(TextDatasetTest, FiltersAndSearchNarrowTheList) {
  desk.open(project);
  desk.pick("Which examples to show", "Validation");
  desk.wait_for_rows("Examples", 2);
  desk.wait_for("for validation");
  desk.pick("Which examples to show", "Trained on");
  desk.wait_for_rows("Examples", 18);
  desk.pick("Which examples to show", "Longest first");
  desk.wait_for_rows("Examples", 20);
  desk.click_row("Examples", 19);
  desk.click("Raw tokens");
  wait_for_example("A red gem.");
  EXPECT_THAT(shown_example(), testing::ContainsRegex("box [1-9]\\?"));
  desk.type("Search the examples", "sapphire");
  desk.wait_for("No example matches");
  desk.click("Show all examples");
  desk.wait_for_rows("Examples", 20);
}

TEST_F(TextDatasetTest, ABadRecordIsNamedByItsLineUntilItIsMended) {
  desk.open(project);
  desk.wait_for("20 examples");
  desk.home.write("boxes/chats.jsonl", box_chats(6) + "{\"messages\": [\n" + box_chats(3));
  desk.press(Qt::Key_F5);
  desk.wait_for("chats.jsonl, line 7");
  EXPECT_TRUE(desk.shows("Open the file"));
  desk.home.write("boxes/chats.jsonl", box_chats(9));
  desk.press(Qt::Key_F5);
  desk.wait_for_rows("Examples", 9);
}

TEST_F(TextDatasetTest, DocumentsAreShownAndTheImagesBesideThemAreNot) {
  desk.home.write("boxes/notes/june/gems.md", "# Gems\nThey are red.");
  desk.home.write("boxes/notes/june/opals.md", "Opals are not.");
  fs::copy(resource_path("demo/pictures/01-meadow.png"), desk.home / "boxes/notes");
  write_atomically(project, replace_all(read_file(project), "chats.jsonl", "notes"));
  desk.open(project);
  desk.type("Search the examples", "gems.md");
  desk.wait_for("june/gems.md, line 1");
  EXPECT_THAT(shown_example(), testing::HasSubstr("[They are red.<|im_end|>]"));
  EXPECT_THAT(desk.studio->library.images(), testing::IsEmpty());
}

TEST_F(TextDatasetTest, AHundredThousandExamplesDoNotHoldTheWindowUp) {
  desk.home.write("boxes/chats.jsonl", box_chats(100'000));
  // The window's own processor time, since the machine may be busy.
  const auto milliseconds = [] {
    timespec time{};
    ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  };
  desk.open(project);
  std::int64_t longest = 0;
  std::int64_t last = milliseconds();
  QTimer tick;
  QObject::connect(&tick, &QTimer::timeout, [&] {
    const std::int64_t now = milliseconds();
    longest = std::max(longest, now - std::exchange(last, now));
  });
  tick.start(1);
  desk.wait_for_rows("Examples", 100'000);
  desk.click_row("Examples", 99'999);
  desk.wait_for("chats.jsonl, line 100000");
  desk.type("Search the examples", "bones");
  desk.wait_for_rows("Examples", 10'000);
  desk.type("Search the examples", "box 77777?");
  desk.wait_for("chats.jsonl, line 77777");
  EXPECT_LT(longest, 200);
}

}  // namespace
}  // namespace halftune
