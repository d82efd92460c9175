#include <QApplication>
#include <QLineEdit>
#include <QStringList>
#include <algorithm>

#include "project/snapshot.h"
#include "tests/ui/support/desk.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

class SettingsPageTest : public testing::Test {
 protected:
  void SetUp() override {
    project = desk.write_project();
    desk.open(project);
    desk.click("Settings");
  }

  Settings saved() const {
    desk.wait_until_saved();
    return load_project(project).settings;
  }

  Desk desk;
  fs::path project;
};

TEST_F(SettingsPageTest, SearchFindsEverySettingThatApplies) {
  for (const Medium medium : {Medium::images, Medium::text}) {
    if (medium == Medium::text) {
      desk.open(desk.write_text_project());
      desk.click("Settings");
    }
    wait_until("the family", [&] { return desk.studio->document.kind().family != nullptr; });
    for (const Setting& setting : schema()) {
      if (setting.key == "format" || (setting.key == "task" && medium == Medium::text)) continue;
      if (setting.key == "adapter.factor") continue;  // only LoKr has one
      auto* search = desk.find<QLineEdit>("Search the settings");
      search->selectAll();
      search->insert(to_qt(setting.key));
      const auto rows = desk.window->findChildren<QWidget*>(to_qt(setting.numbered_key(0)));
      EXPECT_EQ(std::ranges::any_of(rows, &QWidget::isVisible),
                setting.applies_to(medium, TaskKind::lora) &&
                    setting.applies_to(&family_named(medium == Medium::text ? "llama" : "sd1")))
          << setting.key;
    }
  }
}

TEST_F(SettingsPageTest, AnEditAndItsUndoTouchOneValueInTheFile) {
  const std::string written = read_file(project);
  desk.enter("Rank", "8");
  desk.wait_until_saved();
  EXPECT_EQ(read_file(project), replace_all(written, "rank = 4", "rank = 8"));
  desk.click("Undo");
  desk.wait_until_saved();
  EXPECT_EQ(read_file(project), written);
  EXPECT_EQ(desk.find<QLineEdit>("Rank")->text(), "4");
}

TEST_F(SettingsPageTest, UndoBringsItsSettingIntoView) {
  desk.type("Search the settings", "guidance");
  desk.enter("CFG scale", "3");
  desk.type("Search the settings", "rank");
  desk.click("Undo");
  const auto* guidance = desk.find<QLineEdit>("CFG scale");
  wait_until("the setting in view", [&] { return !guidance->visibleRegion().isEmpty(); });
  EXPECT_EQ(guidance->text(), "");
}

TEST_F(SettingsPageTest, ANewTriggerReachesThePromptsAndOnRequestTheCaptions) {
  const fs::path caption = desk.home.write("robot/pictures/01-meadow.txt", "sks robot in a meadow");
  desk.press(Qt::Key_F5);
  wait_until("the caption", [&] { return desk.studio->library.images().front().caption.starts_with("sks"); });
  desk.enter("Trigger words", "ohwx");
  EXPECT_THAT(saved().preview.prompts, testing::ElementsAre("ohwx robot", "a cat"));
  desk.wait_for("The old trigger, “sks”, is still in 1 caption.");
  desk.click("Replace it there");
  desk.wait_until_saved();
  EXPECT_EQ(read_file(caption), "ohwx robot in a meadow\n");

  desk.click("Settings");
  desk.click("Undo");
  EXPECT_THAT(saved().preview.prompts, testing::ElementsAre("sks robot", "a cat"));
  EXPECT_FALSE(desk.shows("None has the trigger"));
  write_atomically(project, replace_all(read_file(project), "trigger = \"sks\"", "trigger = \"zwx\""));
  desk.press(Qt::Key_F5);
  desk.wait_for("None has the trigger, “zwx”");
}

TEST_F(SettingsPageTest, AllThatAdvancedShowsIsBelowIt) {
  const auto* toggle = desk.find<QWidget>("Advanced");
  QList<QWidget*> tucked_away;
  for (const Setting& setting : schema()) {
    for (QWidget* row : desk.window->findChildren<QWidget*>(to_qt(setting.numbered_key(0)))) {
      if (!row->isVisible()) tucked_away << row;
    }
  }
  desk.click("Advanced");
  const auto* repeats = desk.find<QWidget>("Repeats");
  wait_until("the dataset's options in view", [&] { return !repeats->visibleRegion().isEmpty(); });
  for (const QWidget* row : tucked_away) {
    if (!row->isVisible()) continue;
    EXPECT_GT(row->mapToGlobal(QPoint()).y(), toggle->mapToGlobal(QPoint()).y())
        << row->objectName().toStdString();
  }
}

TEST_F(SettingsPageTest, AdapterKindsGoByTheirUsualSpellingAndOnlyLoKrHasAFactor) {
  desk.click("Advanced");
  desk.pick("Adapter kind", "LoHa");
  EXPECT_EQ(saved().adapter.kind, AdapterType::loha);
  EXPECT_FALSE(desk.shows("LoKr factor"));

  desk.pick("Adapter kind", "LoKr");
  desk.enter("LoKr factor", "4");
  EXPECT_EQ(saved().adapter.factor, 4);
  desk.wait_for("LoKr fp32");

  // It stays in view until it is cleared.
  desk.pick("Adapter kind", "DoRA");
  desk.wait_for("adapter.factor has no effect");
  EXPECT_TRUE(desk.shows("LoKr factor"));
}

TEST_F(SettingsPageTest, EachKindOfEditorReachesTheFile) {
  desk.click("Advanced");
  desk.enter("Learning rate", "2e-4");
  desk.enter("Epochs", "3");
  desk.click("Train the text encoder");
  desk.pick("LR scheduler", "linear");
  desk.enter("Targets", "to_q, to_v");
  desk.type("Overrides", "unet.mid_block = fp32");
  desk.enter("Output folder", "results");
  const Settings settings = saved();
  EXPECT_EQ(settings.train.learning_rate, 2e-4);
  EXPECT_EQ(settings.train.epochs, 3);
  EXPECT_EQ(settings.train.steps, std::nullopt);
  EXPECT_TRUE(settings.adapter.text_encoder);
  EXPECT_EQ(settings.train.schedule, Schedule::linear);
  EXPECT_EQ(settings.adapter.targets.patterns, (TextList{"to_q", "to_v"}));
  EXPECT_EQ(settings.precision.overrides.at("unet.mid_block"), Precision::fp32);
  EXPECT_EQ(settings.output.dir, desk.home / "robot/results");
}

TEST_F(SettingsPageTest, ARefusedValueIsExplainedAndHoldsStartBack) {
  desk.enter("Rank", "0");
  EXPECT_TRUE(desk.shows("Rank cannot be 0. Use a whole number from 1 to 1024."));
  desk.click("Training");
  desk.click("Start training");
  desk.wait_for("Correct the marked setting first.");
  EXPECT_FALSE(desk.studio->run.active());
  desk.press(Qt::Key_Escape);
  EXPECT_EQ(desk.find<QLineEdit>("Rank")->text(), "4");
  EXPECT_FALSE(desk.shows("Rank cannot be"));
}

TEST_F(SettingsPageTest, AnEditMadeInAnotherProgramSurvives) {
  write_atomically(project, replace_all(read_file(project), "steps = 4", "steps = 77"));
  desk.enter("Rank", "8");
  EXPECT_EQ(saved().train.steps, 77);
  EXPECT_EQ(saved().adapter.rank, 8);
  EXPECT_EQ(desk.find<QLineEdit>("Steps")->text(), "77");
}

TEST_F(SettingsPageTest, FoldersComeAndGo) {
  fs::copy(resource_path("demo/pictures"), desk.home / "more");
  desk.click("Add a folder…");
  desk.answer_file_dialog(desk.home / "more");
  desk.wait_for("24, in 1 bucket");
  desk.click("Remove from the project");
  desk.wait_for("12, in 1 bucket");
  EXPECT_EQ(saved().datasets.size(), 1);
}

TEST_F(SettingsPageTest, TabGoesDownThePage) {
  desk.type("Search the settings", "");
  QStringList visited;
  for (int stop = 0; stop < 12; ++stop) {
    desk.press(Qt::Key_Tab);
    if (QApplication::focusWidget()->testAttribute(Qt::WA_InputMethodEnabled))
      visited << QApplication::focusWidget()->accessibleName();
  }
  EXPECT_EQ(visited.mid(0, 5).join(", ").toStdString(), "Data, Trigger words, Model, Steps, Rank");
}

}  // namespace
}  // namespace halftune
