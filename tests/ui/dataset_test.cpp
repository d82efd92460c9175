#include <QImage>
#include <QListView>
#include <QPlainTextEdit>
#include <QTreeWidget>

#include "data/images/image.h"
#include "tests/ui/support/dataset_page_test.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

TEST_F(DatasetPageTest, ACaptionGoesToTheImageThatItWasTypedFor) {
  desk.open(project);
  desk.type("Caption", "first");
  desk.click_row("Images", 2);
  desk.enter("Caption", "third");
  desk.type("Caption", "fourth");
  desk.close_window();
  EXPECT_EQ(saved_caption("01-meadow"), "first\n");
  EXPECT_EQ(saved_caption("03-night"), "third\n");
  EXPECT_EQ(saved_caption("04-snow"), "fourth\n");
}

TEST_F(DatasetPageTest, TagsChangeAcrossTheSelectionAndUndoInOneStep) {
  desk.open(project);
  const std::string untouched = saved_caption("03-night");
  desk.click_row("Images", 0);
  desk.click_row("Images", 1, Qt::ShiftModifier);
  desk.enter("Tag", "teal, shiny");
  EXPECT_EQ(saved_caption("02-beach"), "a robot on the beach, teal, shiny\n");
  desk.wait_for_rows("Tag counts", 4);
  EXPECT_EQ(desk.find<QTreeWidget>("Tag counts")->topLevelItem(0)->text(1), "2");

  desk.type("Tag", "teal");
  desk.enter("Replacement", "green");
  desk.type("Tag", "shiny");
  desk.click("Remove");
  EXPECT_EQ(saved_caption("01-meadow"), "a robot in a meadow, green\n");
  desk.click_row("Images", 5);
  desk.press(Qt::Key_Z, Qt::ControlModifier);
  EXPECT_EQ(saved_caption("01-meadow"), "a robot in a meadow, green, shiny\n");
  EXPECT_EQ(saved_caption("02-beach"), "a robot on the beach, green, shiny\n");
  EXPECT_EQ(saved_caption("03-night"), untouched);
}

TEST_F(DatasetPageTest, AnEditKeepsToItsReachAndReportsIt) {
  desk.open(project);
  const std::string untouched = saved_caption("01-meadow");
  desk.click("All images shown");
  desk.click_row("Images", 1);
  desk.enter("Tag", "teal");
  EXPECT_EQ(saved_caption("02-beach"), "a robot on the beach, teal\n");
  EXPECT_EQ(saved_caption("01-meadow"), untouched);
  desk.wait_for("Changed 1 of 1 caption.");

  desk.click("all 12 shown");
  desk.click("Add");
  desk.wait_for("Changed 11 of 12 captions.");
  desk.click_row("Images", 0);
  desk.click_row("Images", 2, Qt::ShiftModifier);
  desk.wait_for("3 selected");
  desk.click("Exclude 3");
  desk.wait_for("3 excluded");
  desk.wait_for("Does not train: it is excluded");
}

TEST_F(DatasetPageTest, ReplaceFindsWordsInsideATagAndSaysWhenItFindsNone) {
  write_atomically(file("01-meadow.txt"), "A photo of a dog sitting, orange wall");
  desk.open(project);
  desk.type("Tag", "a photo of");
  desk.pick("What to match", "Whole tags");
  desk.enter("Replacement", "a drawing of");
  desk.wait_for("Changed 0 of 1 caption. None has that as a whole tag.");
  desk.pick("What to match", "Whole words");
  desk.click("Replace in 1");
  EXPECT_EQ(saved_caption("01-meadow"), "a drawing of a dog sitting, orange wall\n");

  desk.type("Tag", "sitting");
  desk.click("Remove from 1");
  EXPECT_EQ(saved_caption("01-meadow"), "a drawing of a dog, orange wall\n");
}

TEST_F(DatasetPageTest, ARegularExpressionReplacesAndABadOneIsExplained) {
  write_atomically(file("01-meadow.txt"), "a dog, orange wall");
  desk.open(project);
  desk.pick("What to match", "Regex");
  desk.type("Tag", "(\\w+ wall");
  desk.enter("Replacement", "wall in \\1");
  desk.wait_for("That is no regular expression");
  desk.type("Tag", "(\\w+) wall");
  desk.click("Replace in 1");
  EXPECT_EQ(saved_caption("01-meadow"), "a dog, wall in orange\n");

  desk.pick("What to match", "Whole words");
  desk.type("Tag", "photo");
  desk.click("Prepend to 1");
  EXPECT_EQ(saved_caption("01-meadow"), "photo, a dog, wall in orange\n");
}

TEST(Phrases, MatchAsWholeWordsAndLeaveNoGap) {
  for (const auto& [text, phrase, by, wanted] : std::vector<std::array<std::string, 4>>{
           {"a cat, a category, CAT", "cat", "dog", "a dog, a category, dog"},
           {"long_hair, hair", "hair", "fur", "long_hair, fur"},
           {"café, caf", "caf", "x", "café, x"},
           {"一只猫在", "猫", "狗", "一只狗在"},
           {"a (b) c.", "(b)", "\\1 $0", "a \\1 $0 c."},
           {"ohwx, a dog", "ohwx", "", "a dog"},
           {"a, ohwx, b, ohwx", "ohwx", "", "a, b"},
           {"a big big dog", "big", "", "a dog"},
           {" as  it was ", "cat", "", " as  it was "}}) {
    EXPECT_EQ(with_phrase_replaced(text, phrase, by), wanted);
  }
}

TEST(Phrases, AClassIsNotRepeatedAfterItsTrigger) {
  for (const auto& [trigger, kind, wanted] :
       std::vector<std::array<std::string, 3>>{{"ohwx", "dog", "ohwx dog"},
                                               {"ohwx dog", "Dog", "ohwx dog"},
                                               {"ohwx", "ohwx dog", "ohwx dog"},
                                               {"ohwx dog", "dog toy", "ohwx dog toy"},
                                               {"ohwx dog", "a brown dog", "ohwx dog, a brown dog"},
                                               {"hotdog", "dog", "hotdog dog"},
                                               {"", "dog", "dog"},
                                               {"ohwx", "", "ohwx"},
                                               {"", "", ""}}) {
    EXPECT_EQ(trigger_with_class(trigger, kind), wanted);
  }
}

TEST_F(DatasetPageTest, FillingDoesNotRepeatAClassThatTheTriggerHas) {
  write_atomically(project, replace_all(read_file(project), "trigger = \"sks\"", "trigger = \"ohwx dog\""));
  open_without_two_captions();
  desk.enter("Class word", "dog");
  EXPECT_EQ(saved_caption("02-beach"), "ohwx dog\n");
}

TEST_F(DatasetPageTest, EachPageUndoesOnlyItsOwnEditsAndShowsThem) {
  fs::remove(file("01-meadow.txt"));
  desk.open(project);
  desk.click("Settings");
  desk.enter("Rank", "8");
  desk.click("Dataset");
  desk.enter("Caption", "mine");
  desk.click_row("Images", 3);
  desk.press(Qt::Key_Delete);

  desk.click("History");
  desk.press(Qt::Key_Z, Qt::ControlModifier);
  desk.click("Settings");
  desk.click("Undo");
  EXPECT_EQ(saved_caption("01-meadow"), "mine\n");
  EXPECT_EQ(load_project(project).settings.adapter.rank, 4);
  EXPECT_THAT(load_project(project).settings.datasets[0].exclude, testing::ElementsAre("04-snow.png"));
  desk.click("Redo");

  desk.click("Dataset");
  desk.type("Search the images", "beach");
  desk.click_row("Images", 0);
  desk.press(Qt::Key_Z, Qt::ControlModifier);
  desk.wait_for("04-snow.png");
  desk.press(Qt::Key_Z, Qt::ControlModifier);
  desk.wait_for("01-meadow.png");
  desk.wait_until_saved();
  EXPECT_FALSE(fs::exists(file("01-meadow.txt")));
  EXPECT_THAT(load_project(project).settings.datasets[0].exclude, testing::IsEmpty());
  EXPECT_EQ(load_project(project).settings.adapter.rank, 8);
}

TEST_F(DatasetPageTest, AJpegThatIsCutShortIsNotCountedOrCaptioned) {
  ASSERT_TRUE(QImage(to_qt(file("01-meadow.png"))).scaled(400, 400).save(to_qt(file("00-cut.jpg"))));
  fs::resize_file(file("00-cut.jpg"), fs::file_size(file("00-cut.jpg")) / 2);
  fs::remove(file("02-beach.txt"));
  desk.open(project);
  desk.wait_for("12 images · 1 damaged · 1 without a caption");
  desk.wait_for("Does not train: it is damaged");
  EXPECT_FALSE(desk.shows("Trains on"));

  desk.click("Caption…");
  desk.enter("Captioning command", script("echo seen"));
  wait_until("the caption", [&] { return fs::exists(file("02-beach.txt")); });
  EXPECT_FALSE(fs::exists(file("00-cut.txt")));
}

TEST_F(DatasetPageTest, AnImageThatIsLeftOutKeepsItsFileAndDoesNotTrain) {
  desk.open(project);
  desk.click_row("Images", 1);
  desk.press(Qt::Key_Delete);
  desk.wait_for("1 excluded");
  desk.wait_until_saved();
  EXPECT_TRUE(fs::exists(file("02-beach.png")));
  EXPECT_EQ(shared_engine().check(load_project(project), {}).images.size(), 11);
  desk.pick("Which images to show", "Excluded");
  desk.wait_for_rows("Images", 1);
  desk.click("Exclude");
  desk.wait_until_saved();
  EXPECT_THAT(load_project(project).settings.datasets[0].exclude, testing::IsEmpty());
}

TEST_F(DatasetPageTest, ShowsTheBucketAndWarnsOfEachOddImage) {
  save_png({{400, 40}, std::vector<std::uint8_t>(400UL * 40 * 3)}, file("a-wide.png"));
  desk.home.write("robot/pictures/a-wide.txt", "wide");
  desk.home.write("robot/pictures/b-broken.png", "not an image");
  desk.open(project);
  desk.click_row("Images", 12);
  desk.wait_for("The crop cuts off");
  const CheckedImage checked = shared_engine().check(load_project(project), {}).images.back();
  EXPECT_TRUE(desk.shows(to_qt(concat("400×40 → ", checked.bucket_width, "×", checked.bucket_height, " · ",
                                      checked.tokens, " tokens"))));
  desk.pick("Which images to show", "With warnings");
  desk.wait_for_rows("Images", 2);
}

TEST_F(DatasetPageTest, FillsOnlyMissingCaptionsFromTheTriggerAndAClassWord) {
  open_without_two_captions();
  desk.enter("Class word", "robot");
  EXPECT_EQ(saved_caption("02-beach"), "sks robot\n");
  EXPECT_THAT(saved_caption("01-meadow"), testing::StartsWith("a robot in a meadow"));
}

TEST_F(DatasetPageTest, UndoSparesACaptionThatAnotherProgramHasChanged) {
  open_without_two_captions();
  desk.enter("Class word", "robot");
  desk.wait_until_saved();
  write_atomically(file("02-beach.txt"), "much better");
  desk.press(Qt::Key_F5);
  desk.click_row("Images", 1);
  desk.wait_for("much better");
  desk.press(Qt::Key_Z, Qt::ControlModifier);
  EXPECT_EQ(saved_caption("02-beach"), "much better");
  EXPECT_FALSE(fs::exists(file("03-night.txt")));
}

TEST_F(DatasetPageTest, ClearingACaptionShowsTheFileThatTakesOver) {
  write_atomically(file("01-meadow.caption"), "the other file");
  desk.open(project);
  desk.enter("Caption", "");
  desk.click_row("Images", 0);
  desk.wait_for("Trains on: sks, the other file");
  EXPECT_FALSE(fs::exists(file("01-meadow.txt")));
}

TEST_F(DatasetPageTest, AnEditOfATablesCaptionGoesToAFileThatUndoTakesAway) {
  open_with_a_table();
  EXPECT_FALSE(desk.shows("without a caption"));
  EXPECT_EQ(caption_in_editor(), "from the table");
  desk.enter("Caption", "from the table");
  desk.wait_until_saved();
  EXPECT_FALSE(fs::exists(file("01-meadow.txt")));

  desk.click_row("Images", 0);
  desk.enter("Tag", "shiny");
  EXPECT_EQ(saved_caption("01-meadow"), "from the table, shiny\n");
  desk.click_row("Images", 0);
  desk.wait_for("Replaces the caption in metadata.csv");
  desk.press(Qt::Key_Z, Qt::ControlModifier);
  desk.wait_until_saved();
  EXPECT_FALSE(fs::exists(file("01-meadow.txt")));
  EXPECT_EQ(caption_in_editor(), "from the table");
  EXPECT_EQ(read_file(file("metadata.csv")), table);
}

TEST_F(DatasetPageTest, ClearingACaptionBringsTheTablesBackOnceTheEditorIsLeft) {
  open_with_a_table();
  desk.enter("Caption", "my own");
  EXPECT_EQ(saved_caption("01-meadow"), "my own\n");
  desk.click_row("Images", 0);
  desk.type("Caption", "");
  desk.wait_for("Trains on: sks, from the table");
  EXPECT_EQ(caption_in_editor(), "");
  desk.press(Qt::Key_Escape);
  EXPECT_EQ(caption_in_editor(), "from the table");
  desk.wait_until_saved();
  EXPECT_FALSE(fs::exists(file("01-meadow.txt")));
  desk.press(Qt::Key_Z, Qt::ControlModifier);
  EXPECT_EQ(saved_caption("01-meadow"), "my own\n");
}

TEST_F(DatasetPageTest, FollowsADatasetsResolutionRepeatsAndMasks) {
  fs::create_directory(file("masks"));
  fs::copy_file(file("01-meadow.png"), file("masks/01-meadow.png"));
  add_to_dataset("resolution = 128\nrepeats = 7\nmasks = \"pictures/masks\"\n");
  desk.open(project);
  desk.wait_for_rows("Images", 12);
  desk.wait_for("→ 128×128");
  EXPECT_TRUE(desk.shows("7 repeats · masked"));
  desk.click_row("Images", 1);
  desk.wait_for("It has no mask");
}

TEST_F(DatasetPageTest, MarksDuplicatesUntilOneIsLeftOut) {
  fs::copy_file(file("01-meadow.png"), file("copy.png"));
  desk.open(project);
  desk.click_row("Images", 12);
  desk.wait_for("the same image as 01-meadow.png");
  desk.press(Qt::Key_Delete);
  desk.click_row("Images", 0);
  EXPECT_FALSE(desk.shows("the same image"));
}

TEST_F(DatasetPageTest, PointsAtTheImagesThatAreHardToLearn) {
  desk.open(project);
  desk.pick("Which images to show", "Hard to learn");
  desk.wait_for("No losses yet");
  show_losses(project);
  desk.wait_for_rows("Images", 1);
  desk.wait_for("1 hard to learn");
  desk.wait_for("2.3× that of a typical image. It is hard to learn");
  desk.pick("Which images to show", "Highest loss first");
  desk.wait_for_rows("Images", 12);
  EXPECT_EQ(name_in_row(0), "03-night.png");
  EXPECT_EQ(name_in_row(1), "02-beach.png");
  EXPECT_EQ(name_in_row(2), "01-meadow.png");

  show_losses(desk.home / "another.toml");
  desk.wait_for("No losses yet");
}

TEST_F(DatasetPageTest, ShowsWhatARunHoldsOutAndTheLossesOfTheRest) {
  project = desk.write_project("steps = 36\n\n[validation]\nshare = 0.25");
  desk.open(project);
  desk.pick("Which images to show", "Validation");
  desk.wait_for_rows("Images", 3);
  desk.wait_for("for validation");
  desk.train_to_the_end();
  desk.press(Qt::Key_2, Qt::ControlModifier);
  desk.pick("Which images to show", "Highest loss first");
  desk.click_row("Images", 0);
  desk.wait_for("that of a typical image");
  desk.click_row("Images", 11);
  desk.wait_for("for validation");
  EXPECT_FALSE(desk.shows("that of a typical image"));
}

}  // namespace
}  // namespace halftune
