#include <QApplication>
#include <QLabel>
#include <QLineEdit>
#include <QStringList>
#include <QTreeWidget>
#include <algorithm>

#include "project/snapshot.h"
#include "tests/ui/support/desk.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

using testing::ElementsAre;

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

  // In the order of the schema.
  TextList shown_keys() const {
    TextList keys;
    for (const Setting& setting : schema()) {
      if (std::ranges::any_of(desk.window->findChildren<QWidget*>(to_qt(setting.numbered_key(0))),
                              &QWidget::isVisible))
        keys.push_back(setting.key);
    }
    return keys;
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

TEST_F(SettingsPageTest, TheUsualSettingsAreInFrontAndTheRestInSections) {
  desk.window->resize(1350, 716);
  for (const char* name :
       {"Learning rate", "Rank", "Alpha", "Batch size", "Resolution", "Epochs", "Optimizer"}) {
    const QWidget* field = desk.find<QWidget>(name);
    wait_until(name, [&] { return field->visibleRegion().boundingRect() == field->rect(); });
  }
  EXPECT_THAT(shown_keys(), testing::Not(testing::Contains("train.schedule")));
  desk.keyboard_only = true;
  desk.show_section("Learning rate");
  EXPECT_THAT(shown_keys(), ElementsAre("train.lora_plus", "train.schedule", "train.warmup_steps"));
  desk.show_section("Dataset options");
  EXPECT_THAT(shown_keys(), testing::Each(testing::StartsWith("dataset.")));
}

TEST_F(SettingsPageTest, SearchKnowsOtherTrainersWords) {
  const auto found_by = [&](const QString& words) {
    desk.type("Search the settings", words);
    return shown_keys();
  };
  EXPECT_THAT(found_by("dim"), ElementsAre("adapter.rank", "adapter.conv_rank"));
  EXPECT_THAT(found_by("LR"), testing::AllOf(testing::Contains("train.learning_rate"), testing::SizeIs(6)));
  EXPECT_THAT(found_by("cfg"), ElementsAre("preview.guidance"));
  EXPECT_THAT(found_by("scheduler"), testing::Contains("train.schedule"));
  EXPECT_THAT(found_by("regularization"), testing::Contains("dataset.prior"));
  for (const char* words : {"QLoRA", "4-bit", "--mixed_precision"})
    EXPECT_THAT(found_by(words), ElementsAre("precision.base")) << words;
  EXPECT_THAT(found_by("lettering"), ElementsAre("dataset.flip"));
  EXPECT_THAT(found_by("zebra"), testing::IsEmpty());
  EXPECT_TRUE(desk.shows("No setting matches."));

  desk.open(desk.write_text_project());
  desk.show_setting("context");
  EXPECT_THAT(shown_keys(), ElementsAre("train.sequence_length"));
  desk.press(Qt::Key_Return);
  EXPECT_EQ(QApplication::focusWidget()->accessibleName(), "Sequence length");
}

TEST_F(SettingsPageTest, AnOptionIsHiddenUntilItAppliesButCanBeSearchedFor) {
  desk.show_section("Learning rate");
  EXPECT_FALSE(desk.shows("Cycles"));
  desk.pick("LR scheduler", "cosine_with_restarts");
  EXPECT_TRUE(desk.shows("Cycles"));
  desk.show_setting("d_coef");
  EXPECT_TRUE(desk.shows("It has no effect without the optimizer prodigy."));
}

TEST_F(SettingsPageTest, ChangedValuesAreListedAndCanBeReset) {
  desk.enter("Batch size", "2");
  desk.show_section("Changed");
  EXPECT_THAT(shown_keys(), ElementsAre("dataset.trigger", "adapter.rank", "train.steps", "train.batch_size",
                                        "preview.prompts", "preview.steps"));
  EXPECT_EQ(desk.find<QTreeWidget>("Sections")->currentItem()->text(1), "6");
  desk.click("Reset: Rank");
  EXPECT_EQ(saved().adapter.rank, 16);
  desk.choose_in_context_menu("Batch size", "Reset to the default");
  EXPECT_EQ(saved().train.batch_size, 1);
  EXPECT_THAT(shown_keys(), testing::SizeIs(4));
}

TEST_F(SettingsPageTest, AWarningLeadsWithTheProblemAndLinksToItsImage) {
  fs::copy(desk.home / "robot/pictures/07-beach.png", desk.home / "robot/pictures/R&D copy.png");
  desk.press(Qt::Key_F5);
  const auto leads = [&] {
    return std::ranges::any_of(desk.window->findChildren<QLabel*>(), [](const QLabel* one) {
      return one->isVisible() && one->text().startsWith("Duplicate images");
    });
  };
  wait_until("the warning", leads);
  desk.screenshot("settings-warning");
  desk.keyboard_only = true;
  desk.click("Show R&&D copy.png");
  const QModelIndexList selected =
      desk.find<QAbstractItemView>("Images")->selectionModel()->selectedIndexes();
  ASSERT_EQ(selected.size(), 1);
  EXPECT_EQ(selected.front().row(), 12);
}

TEST_F(SettingsPageTest, APresetCarriesItsSettingsToAnotherProject) {
  desk.enter("Learning rate", "3e-4");
  desk.click("Presets");
  desk.choose_in_menu("Save as a preset…");
  desk.enter("Name", "quick & rough");
  desk.wait_for("Saved the preset quick & rough.");

  desk.click("Reset: Learning rate");
  desk.enter("Trigger words", "zwx");
  desk.click("Presets");
  desk.choose_in_menu("Apply quick && rough");
  EXPECT_EQ(saved().train.learning_rate, 3e-4);
  EXPECT_EQ(saved().datasets.at(0).trigger, "zwx");
  desk.click("Undo");
  EXPECT_EQ(saved().train.learning_rate, 1e-4);

  desk.click("Start");
  desk.drop("Choose a model", resource_path("demo/base.safetensors"));
  desk.drop("Choose your images", desk.home / "robot/pictures");
  desk.pick("Preset", "Preset: quick & rough");
  desk.click("Create project");
  desk.find<QWidget>("Next: settings");
  const Settings made = load_project(desk.home / "Halftune/pictures").settings;
  EXPECT_EQ(made.train.learning_rate, 3e-4);
  EXPECT_EQ(made.adapter.rank, 4);
  EXPECT_EQ(made.datasets.at(0).trigger, "ohwx");
}

TEST_F(SettingsPageTest, AdapterKindsGoByTheirUsualSpellingAndOnlyLoKrHasAFactor) {
  desk.show_section("All settings");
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
  desk.show_section("All settings");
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
  for (int stop = 0; stop < 24; ++stop) {
    desk.press(Qt::Key_Tab);
    if (QApplication::focusWidget()->testAttribute(Qt::WA_InputMethodEnabled))
      visited << QApplication::focusWidget()->accessibleName();
  }
  EXPECT_EQ(visited.mid(0, 10).join(", ").toStdString(),
            "Learning rate, Rank, Alpha, Batch size, Resolution, Epochs, Steps, Data, Trigger words, Model");
}

}  // namespace
}  // namespace halftune
