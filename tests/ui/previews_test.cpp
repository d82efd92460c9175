#include <QAbstractSlider>
#include <QComboBox>
#include <QImage>
#include <QLabel>
#include <QTableWidget>

#include "tests/ui/support/desk.h"

namespace halftune {
namespace {

class PreviewsPageTest : public testing::Test {
 protected:
  void SetUp() override {
    desk.open(desk.write_project("steps = 4\nlearning_rate = 0.02\n[checkpoint]\nevery = 2"));
    desk.train_to_the_end();
    desk.click("Results");
  }

  std::string tried(const std::string& name) {
    const fs::path file = previews() / name;
    desk.click("Generate");
    wait_until(name, [&] { return fs::exists(file); });
    desk.wait_for(name.c_str());
    return read_file(file);
  }

  fs::path previews() const { return desk.home / "robot/output/previews"; }

  Desk desk;
};

TEST_F(PreviewsPageTest, ATryRepeatsThePreviewAndObeysStrengthSeedAndPrompt) {
  const std::string before = read_file(previews() / "robot-000000-1.png");
  const std::string after = read_file(previews() / "robot-000004-1.png");
  ASSERT_TRUE(before != after);
  desk.type("Strength", "0");
  EXPECT_TRUE(tried("robot-try-4.png") == before);
  desk.type("Prompt", "a cat");
  desk.type("Seed to try", "43");
  EXPECT_TRUE(tried("robot-try-4-2.png") == read_file(previews() / "robot-000000-2.png"));
  desk.type("Strength", "1");
  desk.pick("Saved step", "Saved step 2");
  EXPECT_TRUE(tried("robot-try-2.png") != read_file(previews() / "robot-000000-2.png"));
}

TEST_F(PreviewsPageTest, EveryInputOfATryChangesItAndFollowsTheSettings) {
  std::set<std::string> images{read_file(previews() / "robot-000004-1.png")};
  auto next_is_new = [&, count = 0]() mutable {
    ++count;
    return images.insert(tried(count == 1 ? "robot-try-4.png" : concat("robot-try-4-", count, ".png")))
        .second;
  };

  for (const auto& [name, value] : {std::pair{"CFG scale", "1.5"},
                                    {"Negative prompt", "a robot"},
                                    {"Sampling steps", "3"},
                                    {"Preview width", "128"},
                                    {"Preview height", "128"}}) {
    desk.type(name, value);
    EXPECT_TRUE(next_is_new()) << name;
  }
  EXPECT_EQ(desk.find<QComboBox>("Sampler")->currentText(), "dpmpp_2m_karras");
  desk.pick("Sampler", "euler");
  EXPECT_TRUE(next_is_new());

  desk.click("Settings");
  desk.show_section("All settings");
  desk.enter("CFG scale", "9");
  desk.click("Results");
  EXPECT_EQ(desk.find<QWidget>("CFG scale")->property("text").toDouble(), 9);
  EXPECT_TRUE(next_is_new());
  desk.enter("CFG scale", "much");
  desk.wait_for("CFG scale takes");
}

TEST(PreviewsPage, WhatActsOnAStepActsOnTheOneInView) {
  Desk desk;
  const fs::path project = desk.write_project("steps = 4\n[checkpoint]\nevery = 2");
  write_atomically(project, replace_all(read_file(project), "[preview]\n", "[preview]\nevery = 1\n"));
  desk.open(project);
  desk.train_to_the_end();
  desk.click("Results");
  const auto* grid = desk.find<QTableWidget>("Previews by prompt and step");
  const auto actions = {desk.find<QWidget>("Export…"), desk.find<QWidget>("Copy to ComfyUI"),
                        desk.find<QWidget>("Generate")};

  desk.pick("Saved step", "Saved step 2");
  EXPECT_EQ(grid->verticalHeaderItem(grid->currentRow())->text(), "Step 2\nsaved");
  desk.click_row("Previews by prompt and step", 1);
  EXPECT_EQ(desk.find<QComboBox>("Saved step")->placeholderText(), "Step 1 is not saved");
  EXPECT_EQ(desk.find<QComboBox>("Saved step")->currentIndex(), -1);
  for (const QWidget* action : actions) EXPECT_FALSE(action->isEnabled());

  desk.click_row("Previews by prompt and step", 2);
  desk.click("Generate");
  desk.pick("Saved step", "Saved step 4");
  desk.wait_for("robot-try-2.png");
  EXPECT_EQ(desk.find<QComboBox>("Saved step")->currentText(), "Saved step 2");
}

TEST_F(PreviewsPageTest, NothingThatWasTypedForOneProjectStaysForAnother) {
  const auto text_of = [this](const char* name) {
    return desk.find<QWidget>(name)->property("text").toString();
  };
  fs::copy(desk.home / "robot", desk.home / "other", fs::copy_options::recursive);
  const std::vector<std::pair<const char*, const char*>> fields{
      {"Results", "Strength"},  {"Results", "Prompt"}, {"Results", "Seed to try"},
      {"Results", "CFG scale"}, {"Dataset", "Tag"},    {"Settings", "Search the settings"}};
  std::map<std::string, QString> fresh;
  for (const auto& [page, name] : fields) {
    desk.click(page);
    fresh[name] = text_of(name);
    desk.type(name, "0");
  }

  fresh["CFG scale"].clear();  // It is left to the model, until a run has said what that means.
  desk.open(desk.home / "other/project.toml");
  EXPECT_FALSE(desk.shows("Training has finished"));
  for (const auto& [page, name] : fields) {
    desk.click(page);
    EXPECT_EQ(text_of(name), fresh[name]) << name;
  }
}

TEST_F(PreviewsPageTest, TheDividerUncoversTheFirstPreview) {
  desk.wait_for_rows("Previews by prompt and step", 3);
  auto* viewer = desk.find<QAbstractSlider>("Before and after");
  const auto middle_with_divider_at = [&](int place) {
    viewer->setValue(place);
    const QImage image = viewer->grab().toImage();
    return image.copy(QRect(image.rect().center(), QSize(60, 60)));
  };
  wait_until("two images", [&] {
    return middle_with_divider_at(viewer->minimum()) != middle_with_divider_at(viewer->maximum());
  });
  desk.click("Show at full size");
  EXPECT_EQ(desk.find<QLabel>("Full size")->pixmap().width(), 512);
}

TEST_F(PreviewsPageTest, TheEndOfARunOffersItsBestStepBesideItsLast) {
  FinishedEvent finished = desk.studio->run.log().finished.value_or(FinishedEvent());
  finished.suggestion = Suggestion{.step = 2};
  desk.click("Training");
  Q_EMIT desk.studio->run.finished(finished);
  desk.click("See the suggested step");
  EXPECT_EQ(desk.find<QComboBox>("Saved step")->currentText(), "Saved step 2");
}

TEST_F(PreviewsPageTest, CopiesToComfyUIAndReplacesNothing) {
  const fs::path theirs = desk.home.write("ComfyUI/models/loras/robot-step4.safetensors", "theirs");
  desk.click("Copy to ComfyUI");
  desk.answer_file_dialog(desk.home / "robot");
  desk.wait_for("has no models/loras folder");
  desk.click("Choose another folder");
  desk.answer_file_dialog(desk.home / "ComfyUI");
  desk.wait_for("loras/robot-step4-2.safetensors");
  desk.pick("Saved step", "Saved step 2");
  desk.click("Copy to ComfyUI");
  desk.wait_for("loras/robot-step2.safetensors");
  EXPECT_EQ(read_file(theirs), "theirs");
  EXPECT_GT(fs::file_size(theirs.parent_path() / "robot-step2.safetensors"), 10'000);
}

}  // namespace
}  // namespace halftune
