#include <QAbstractSlider>
#include <QComboBox>
#include <QTableWidget>
#include <QTreeWidget>

#include "formats/safetensors.h"
#include "tests/ui/support/desk.h"
#include "ui/common/preview_tile.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

// All of it with the keyboard alone.
class ResultsPageTest : public testing::Test {
 protected:
  void train(const fs::path& file) {
    desk.keyboard_only = true;
    project = file;
    desk.open(project);
    desk.train_to_the_end();
    desk.click("Results");
  }

  void train_images() {
    train(desk.write_project("steps = 4\nlearning_rate = 0.02\n[checkpoint]\nevery = 2"));
  }

  void restart() {
    desk.wait_until_saved();
    desk.open_window();
    desk.open(project);
    desk.click("Results");
  }

  QString value_of(const QString& name) { return desk.find<QWidget>(name)->property("text").toString(); }

  QStringList first_try() {
    const QTreeWidgetItem* item = desk.find<QTreeWidget>("Past tries")->topLevelItem(0);
    return {item->text(0).section('\n', 0, 0), item->text(1), item->text(2), item->text(3)};
  }

  void wait_for_step(const QString& entry) {
    const auto* steps = desk.find<QComboBox>("Saved step");
    wait_until(entry.toStdString(), [&] { return steps->currentText() == entry; });
  }

  fs::path previews() const { return project.parent_path() / "output/previews"; }

  Desk desk;
  fs::path project;
};

TEST_F(ResultsPageTest, TheGridMakesTheCommandsSheetAndLeadsToAStepAndAStrength) {
  train_images();
  desk.click("Grid tab");
  desk.enter("Steps of the grid", "3");
  desk.wait_for("Choose among 2, 4.");
  desk.type("Steps of the grid", "");
  desk.enter("Strengths of the grid", "0.5, 1");
  desk.click("Save the contact sheet");
  desk.answer_file_dialog(desk.home / "window.png");
  desk.wait_for("Saved the contact sheet");
  run_headless({"grid", to_qt(project), "--strengths", "0.5,1", "--out", to_qt(desk.home / "command.png")});
  EXPECT_TRUE(read_file(desk.home / "window.png") == read_file(desk.home / "command.png"));

  restart();
  desk.click("Grid tab");
  desk.wait_for_rows("Grid by strength and step", 2);
  desk.click_row("Grid by strength and step", 0);
  wait_for_step("Saved step 2");
  desk.click("Merge…");
  EXPECT_EQ(desk.find<QWidget>("Strength to merge at")->property("value").toDouble(), 0.5);
  desk.click("Choose where…");
  desk.answer_file_dialog(desk.home / "merged.safetensors");
  desk.wait_for("Exported to");
  run_headless({"merge", "--model", to_qt(resource_path("demo/base.safetensors")), "--adapter",
                to_qt(desk.home / "robot/output/robot-2.safetensors"), "--strength", "0.5", "--out",
                to_qt(desk.home / "command.safetensors")});
  EXPECT_EQ(fingerprint(read_safetensors(desk.home / "merged.safetensors").tensors),
            fingerprint(read_safetensors(desk.home / "command.safetensors").tensors));
}

TEST_F(ResultsPageTest, TriesAndTheStarOutlastTheWindowAndATryCanBeRepeatedAndDeleted) {
  train_images();
  desk.pick("Saved step", "Saved step 2");
  desk.click("Star this step as your pick");
  desk.type("Seed to try", "7");
  desk.type("Strength", "0.7");
  desk.type("CFG scale", "3");
  desk.enter("Prompt", "<b>sks</b> robot");
  desk.wait_for("robot-try-2.png");

  restart();
  wait_for_step("Step 2, your pick");
  desk.click("Tries tab");
  EXPECT_EQ(first_try(), (QStringList{"<b>sks</b> robot", "2", "7", "0.7"}));
  desk.choose_in_context_menu("Past tries", "Use its prompt and settings");
  desk.click("Generate");
  desk.wait_for("robot-try-2-2.png");
  EXPECT_TRUE(read_file(previews() / "robot-try-2-2.png") == read_file(previews() / "robot-try-2.png"));

  desk.click_row("Past tries", 1);
  desk.press(Qt::Key_Delete);
  desk.click("Delete the try");
  desk.wait_for_rows("Past tries", 1);
  EXPECT_FALSE(fs::exists(previews() / "robot-try-2.png"));
  desk.click("Take the star away");
  wait_for_step("Saved step 2");
}

TEST_F(ResultsPageTest, AnyStepLiesAgainstAnyOtherAndScoresAndTheSuggestionAreShown) {
  RunLog log{.project = load_project(desk.write_project())};
  const std::array<QColor, 3> shades{Qt::red, Qt::green, Qt::blue};
  for (std::int64_t step = 0; step < 3; ++step) {
    QImage image(64, 64, QImage::Format_RGB32);
    image.fill(shades.at(step));
    const fs::path file = desk.home / concat(step, ".png");
    ASSERT_TRUE(image.save(to_qt(file)));
    PreviewEvent preview{step, file, "a robot"};
    preview.score = PreviewScore{0.25 * static_cast<double>(step), desk.home / "0.png", 0.99, step == 2};
    log.add(preview);
    if (step > 0) log.add(CheckpointEvent{step});
  }
  log.add(SuggestionEvent{{.step = 1, .reason = "Later steps copy.", .trust = "Look for yourself."}});
  desk.studio->run.show(log);
  desk.keyboard_only = true;
  desk.click("Results");
  desk.wait_for("Later steps copy. Look for yourself.");
  desk.wait_for("nearly a copy of 0.png");
  EXPECT_EQ(desk.find<QTableWidget>("Previews by prompt and step")->item(2, 0)->data(tile_caption),
            "Copy · 0.50");

  auto* viewer = desk.find<QAbstractSlider>("Before and after");
  const auto wait_for_halves = [&](int left, int right) {
    wait_until(concat("steps ", left, " and ", right), [&] {
      const QImage shown = viewer->grab().toImage();
      return shown.pixelColor(shown.rect().center() - QPoint(20, 0)) == shades.at(left) &&
             shown.pixelColor(shown.rect().center() + QPoint(20, 0)) == shades.at(right);
    });
  };
  wait_for_halves(0, 2);
  desk.pick("Compare with", "Against step 1");
  wait_for_halves(1, 2);
  desk.choose_in_context_menu("Previews by prompt and step", "Compare others with this");
  desk.click("Show step 1");
  wait_for_step("Step 1, suggested");
  wait_for_halves(2, 1);
  desk.click("Compare with the training image");
  wait_for_halves(0, 1);
}

TEST_F(ResultsPageTest, AChatIsKeptStepsAreComparedAndALanguageModelIsMerged) {
  const fs::path file = desk.write_text_project("steps = 8\nlearning_rate = 0.02\n[checkpoint]\nevery = 4");
  write_atomically(file, replace_all(read_file(file), "[preview]\n", "[preview]\nevery = 4\n"));
  train(file);
  const auto answer_of = [this](std::int64_t step) {
    return to_qt(desk.studio->run.log().previews.at(step).front().text.value()).trimmed();
  };
  desk.pick("Compare with", "Beside step 4");
  EXPECT_EQ(value_of("Base answer"), answer_of(4));
  EXPECT_EQ(value_of("Tuned answer"), answer_of(8));
  EXPECT_TRUE(desk.shows("Tuned, at step 4"));
  for (const char* message : {"What is in box 2?", "And in box 3?"}) {
    desk.enter("Prompt", message);
    desk.find<QWidget>("Generate");
  }

  restart();
  desk.click("Tries tab");
  desk.wait_for_rows("Past tries", 1);
  EXPECT_EQ(first_try(), (QStringList{"What is in box 2?", "8", "42", "1"}));
  desk.wait_for("And in box 3?");
  desk.click("Merge…");
  desk.click("Choose where…");
  desk.answer_file_dialog(desk.home / "merged");
  desk.wait_for("Exported to");
  EXPECT_TRUE(fs::exists(desk.home / "merged/config.json"));
}

}  // namespace
}  // namespace halftune
