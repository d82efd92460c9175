#include <QComboBox>
#include <QImage>
#include <QRgb>
#include <QStringList>
#include <QTreeWidget>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/ui/support/desk.h"
#include "ui/charts/chart.h"
#include "ui/common/text.h"
#include "ui/inspector/summaries.h"

namespace halftune {
namespace {

QString module_row(Desk& desk, const QString& module) {
  const QList<QTreeWidgetItem*> items =
      desk.find<QTreeWidget>("Precision")->findItems(module, Qt::MatchExactly);
  QStringList cells;
  for (int column = 1; !items.isEmpty() && column < 6; ++column) cells << items[0]->text(column);
  return cells.join(' ');
}

TEST(TrainingPage, ValidationMarksTheBestStep) {
  Desk desk;
  desk.open(desk.write_project("steps = 4\nlearning_rate = 4e-3\n[validation]\nshare = 0.1\nevery = 2"));
  desk.click("Training");
  EXPECT_FALSE(desk.shows("Validation loss"));
  desk.click("Start training");
  desk.wait_for("Training has finished");
  const Validations& validations = desk.studio->run.log().validations;
  EXPECT_THAT(validations.step, testing::ElementsAre(0, 2, 4));
  desk.wait_for("best: step 4");
  desk.click("Results");
  const auto* steps = desk.find<QComboBox>("Saved step");
  wait_until("the best step", [&] { return steps->currentText() == "Step 4, suggested, best"; });
}

TEST(RunLog, ARescueTakesBackTheStepsThatComeAgain) {
  RunLog log;
  for (const Event& event :
       std::vector<Event>{ValidationEvent{0, NAN}, StepEvent{1, NAN, 8, true}, RescueEvent{0},
                          ValidationEvent{0, 0.5}, StepEvent{1, 0.25}, CheckpointEvent{1, "a", "", true}}) {
    log.add(event);
  }
  EXPECT_THAT(log.metrics.loss, testing::ElementsAre(0.25));
  EXPECT_THAT(log.validations.loss, testing::ElementsAre(0.5));
  EXPECT_TRUE(log.skipped.step.empty());
  EXPECT_EQ(log.saved_step, 1);
  EXPECT_TRUE(log.checkpoints.empty()) << "an interim checkpoint cannot be offered for export";
}

TEST(TrainingPage, APausedRunSavesAndPreviewsAndKeepsItsSnapshot) {
  Desk desk;
  desk.open(desk.write_project("steps = 100000"));
  const RunLog& log = desk.studio->run.log();
  desk.click("Training");
  desk.click("Start training");
  wait_until("a step", [&] { return log.step() > 0; });
  desk.click("Pause");
  desk.wait_for("Paused at");
  const std::int64_t step = log.step();
  desk.click("Save now");
  desk.click("Preview now");
  wait_until("both previews",
             [&] { return log.previews.contains(step) && log.previews.at(step).size() == 2; });
  EXPECT_TRUE(fs::exists(log.output().checkpoint(step)));
  EXPECT_EQ(log.step(), step);

  desk.click("Settings");
  desk.enter("Steps", "1");
  desk.click("Training");
  desk.click("Resume");
  wait_until("more steps", [&] { return log.step() > step + 1; });
  EXPECT_EQ(log.steps(), 100000);
  desk.click("Stop");
  desk.wait_for("Stopped at step");
}

TEST(TrainingPage, TheDtypeTreeShowsLiveTensorsAndSetsAnOverride) {
  Desk desk;
  desk.open(desk.write_project());
  desk.train_to_the_end();
  EXPECT_EQ(module_row(desk, "unet LoRA"), "trainable fp32 fp32 fp32 cpu");
  EXPECT_EQ(module_row(desk, "unet"), "frozen fp16 fp32 – cpu");
  EXPECT_TRUE(desk.shows("Process RAM"));
  desk.click_row("Precision", 1);
  desk.pick("Precision in the next run", "bf16");
  EXPECT_EQ(module_row(desk, "unet"), "frozen fp16 fp32 – cpu");
  desk.train_to_the_end();
  EXPECT_EQ(module_row(desk, "unet"), "frozen bf16 fp32 – cpu");
  EXPECT_TRUE(fs::exists(desk.home / "robot/output/robot.safetensors"));
  EXPECT_TRUE(fs::exists(desk.home / "robot/output/robot-v2.safetensors"));
}

void train_a_little_and_stop(Desk& desk) {
  desk.press(Qt::Key_R, Qt::ControlModifier);
  wait_until("a step", [&] { return desk.studio->run.active() && desk.studio->run.log().step() > 0; });
  desk.click("Stop");
  desk.wait_for("Stopped at step");
}

TEST(TrainingPage, ResumeSaysWhichChangesNeedANewRun) {
  Desk desk;
  desk.open(desk.write_project("steps = 100000"));
  train_a_little_and_stop(desk);
  desk.click("Settings");
  desk.enter("Rank", "2");
  desk.enter("Steps", "3");
  desk.click("Training");
  desk.click("Resume");
  desk.wait_for("Only a new run can take these:<br>Rank: 4 → 2");
  desk.click("Start a new run");
  desk.wait_for("Finished 3 steps");
  EXPECT_EQ(desk.studio->run.log().project.settings.adapter.rank, 2);
}

TEST(TrainingPage, AMovedProjectFindsItsNewestRun) {
  Desk desk;
  desk.open(desk.write_project("steps = 100000"));
  train_a_little_and_stop(desk);
  train_a_little_and_stop(desk);
  desk.close_window();
  fs::rename(desk.home / "robot", desk.home / "moved");
  desk.open_window();
  desk.open(desk.home / "moved/project.toml");
  EXPECT_EQ(desk.studio->run.log().output().name, "robot-v2");
  const std::int64_t step = desk.studio->run.log().step();
  desk.click("Resume");
  desk.wait_for(to_qt(concat("Resuming after step ", step)));
}

TEST(TrainingPage, SaysWhenTheRunIsAnotherProjects) {
  Desk desk;
  const fs::path first = desk.write_project("steps = 100000");
  fs::copy(first.parent_path(), desk.home / "other", fs::copy_options::recursive);
  desk.open(first);
  desk.press(Qt::Key_R, Qt::ControlModifier);
  desk.wait_for(" of 100,000");
  desk.open(desk.home / "other/project.toml");
  desk.click("Training");
  desk.wait_for("robot, of the project robot");
  desk.click("Stop");
  desk.click("Back to other");
  desk.wait_for("Not trained yet");
  EXPECT_FALSE(desk.studio->run.log().exists());
}

TEST(TrainingPage, SkippedStepsAreMarked) {
  Desk desk;
  desk.open(desk.write_project("steps = 14\n[precision]\ninitial_scale = 1e9"));
  desk.train_to_the_end();
  EXPECT_EQ(desk.studio->run.log().skipped.step.front(), 1);
  desk.wait_for("Step 1 overflowed and was skipped");
  desk.wait_for("&nbsp;skipped");
}

TEST(Inspector, GroupsLayersByTheStartOfTheirPaths) {
  EXPECT_THAT(
      layer_groups({"lm_head", "unet.down_blocks.0.a", "unet.down_blocks.1.b", "unet.mid_block"}),
      testing::ElementsAre(testing::FieldsAre("lm_head", 0, 1), testing::FieldsAre("unet.down_blocks", 1, 2),
                           testing::FieldsAre("unet.mid_block", 3, 1)));
}

TEST(Inspector, DrawsOnTheThemesGround) {
  Desk desk;
  desk.open(desk.write_project());
  desk.click("Inspector");
  desk.wait_for("Nothing to inspect yet");
  desk.train_to_the_end();
  const QImage image = desk.find<QWidget>("Inspector's panels")->grab().toImage();
  std::set<QRgb> seen;
  for (int x = 0; x < image.width() / 3; ++x) {
    for (int y = 0; y < image.height(); ++y) seen.insert(image.pixel(x, y));
  }
  EXPECT_EQ(image.pixelColor(2, 2).name(), colours().card.name());
  EXPECT_GT(seen.size(), 100);
  EXPECT_TRUE(desk.shows("It is too early to judge"));
}

TEST(WithoutOpenGL, TheInspectorSaysSoAndTrainingWorks) {
  Desk desk;
  desk.open(desk.write_project());
  desk.click("Inspector");
  desk.train_to_the_end();
  desk.wait_for("The inspector needs OpenGL 3");
  EXPECT_TRUE(desk.shows("Training has finished"));
}

TEST(Thinning, KeepsEverySpikeAndDropsWhatIsNotFinite) {
  std::vector<double> steps(100'000);
  std::iota(steps.begin(), steps.end(), 1);
  std::vector<double> values(steps.size(), 1);
  values[12'345] = 9;
  values[70'000] = -3;
  values[500] = NAN;
  const std::vector<ChartPoint> points = thinned(steps, values, 0, 100'000, 200);
  EXPECT_LE(points.size(), 410);
  EXPECT_EQ(std::ranges::max(points, {}, &ChartPoint::value).step, 12'346);
  EXPECT_EQ(std::ranges::min(points, {}, &ChartPoint::value).step, 70'001);
  EXPECT_TRUE(
      std::ranges::all_of(points, [](const ChartPoint& point) { return std::isfinite(point.value); }));
}

}  // namespace
}  // namespace halftune
