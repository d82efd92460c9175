#include <QComboBox>
#include <QCoreApplication>
#include <QProcess>
#include <QScopeGuard>
#include <QTest>
#include <QTreeWidget>
#include <algorithm>
#include <cmath>

#include "history/queue.h"
#include "history/recorder.h"
#include "tests/ui/support/desk.h"
#include "ui/charts/chart.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

TEST(HistoryPage, AnnotatesSearchesExportsAndRunsAgain) {
  Desk desk;
  desk.open(desk.write_project());
  desk.train_to_the_end();
  desk.click("History");
  desk.click("Run again");
  wait_until("the second run", [&] { return desk.shows("robot-v2.safetensors"); });
  desk.click("History");
  desk.wait_for_rows("Runs", 2);
  desk.click_row("Runs", 1);
  desk.enter("Note", "the keeper");
  desk.wait_until_saved();
  desk.type("Search the runs", "keeper");
  desk.wait_for_rows("Runs", 1);
  desk.click("Export CSV…");
  desk.answer_file_dialog(desk.home / "steps.csv");
  desk.wait_for("Exported to");
  EXPECT_EQ(std::ranges::count(read_file(desk.home / "steps.csv"), '\n'), 5);
  desk.click("Open");
  desk.wait_for("Finished 4 steps");
  EXPECT_EQ(desk.studio->run.log().project.settings.output.name, "robot");
}

TEST(HistoryPage, SaysHowManyProcessesARunHad) {
  Desk desk;
  Recorder recorder({.project = load_project(desk.write_project())}, Medium::images);
  recorder.record(StartedEvent{.steps = 4, .device = "cpu", .processes = 2, .first_processes = 3});
  recorder.record(FinishedEvent{.status = Outcome::stopped});
  recorder.finish();
  desk.click("History");
  const auto* facts = desk.find<QTreeWidget>("Run settings");
  wait_until("the processes",
             [&] { return !facts->findItems("2 (3 at the start)", Qt::MatchExactly, 1).empty(); });
}

TEST(HistoryPage, TheListTheChartAndTheHeaderGiveOneLossAndTheMemoriesSayWhatTheyAre) {
  Desk desk;
  const fs::path project = desk.write_project();
  Recorder recorder({.project = load_project(project)}, Medium::images);
  recorder.record(StartedEvent{.steps = 80, .device = "cpu"});
  for (std::int64_t step = 1; step <= 80; ++step)
    recorder.record(
        StepEvent{.step = step, .loss = step == 80 ? NAN : static_cast<double>(step), .seconds = 1});
  recorder.record(FinishedEvent{.status = Outcome::stopped, .step = 80});
  recorder.finish();

  desk.click("History");
  desk.wait_for_rows("Runs", 1);
  EXPECT_EQ(desk.find<QTreeWidget>("Runs")->topLevelItem(0)->text(4), "54.5");
  const auto* chart = dynamic_cast<Chart*>(desk.find<QWidget>("Loss, smoothed")->parentWidget());
  wait_until("the curve", [&] { return chart->readout(80).contains("<b>"); });
  EXPECT_THAT(chart->readout(80).toStdString(), testing::HasSubstr("54.5"));
  desk.click("Open");
  desk.wait_for("Smoothed loss 54.5");
  EXPECT_TRUE(desk.shows(" at this step"));
  desk.click("Settings");
  desk.wait_for("That forecasts the run's peak");
}

TEST(HistoryPage, ARunWhoseProcessDiedOffersToResume) {
  Desk desk;
  const fs::path project = desk.write_project("steps = 60\n[checkpoint]\nevery = 2");
  QProcess headless;
  headless.start(QCoreApplication::applicationDirPath() + "/halftune", {"train", to_qt(project)});
  wait_until("recorded steps", [] { return !History().runs().empty() && History().runs().front().step > 2; });
  headless.kill();
  headless.waitForFinished();
  desk.click("History");
  desk.wait_for("Its program ended without warning");
  desk.click("Resume");
  desk.wait_for("Training has finished");
  EXPECT_TRUE(desk.shows("Resuming after step"));
  EXPECT_EQ(desk.studio->run.log().metrics.step.size(), 60);
  EXPECT_EQ(History().runs().size(), 1);
}

TEST(HistoryPage, ADamagedDatabaseIsLeftAloneAndStopsNothing) {
  Desk desk;
  desk.window.reset();
  desk.studio.reset();
  fs::remove_all(history_file().parent_path());
  const std::string damage(5000, 'x');
  write_atomically(history_file(), damage);
  desk.open_window();
  desk.open(desk.write_project());
  desk.train_to_the_end();
  EXPECT_TRUE(desk.shows("Training has finished"));
  desk.click("History");
  desk.wait_for("The history cannot be read");
  EXPECT_EQ(read_file(history_file()), damage);
}

TEST(QueuePage, ARunningJobIsCommandedFromTrainingAndAnEarlierOneStillOpens) {
  Desk desk;
  const fs::path project = desk.write_project();
  desk.open(project);
  Queue().add(project, {}, parse_sweep("train.steps=1,100000"));
  desk.studio->queue.refresh();
  // Whatever fails below, the runner must not go on for hours.
  const auto stop_runner = qScopeGuard([] { Queue().stop_runner(); });
  desk.click("Queue");
  desk.click("Run the queue");
  desk.click("Training");
  const RunLog& log = desk.studio->run.log();
  wait_until("the second job", [&] { return log.steps() == 100000; });

  desk.click("Pause");
  desk.wait_for("Paused at step");
  desk.click("Preview now");
  desk.click("Save now");
  wait_until("previews and a save",
             [&] { return log.previews.contains(log.step()) && log.saved_step == log.step(); });
  const std::int64_t paused_at = log.step();
  desk.click("Resume");
  wait_until("more steps", [&] { return log.step() > paused_at; });

  desk.click("Queue");
  desk.click_row("Jobs", 0);
  desk.click("See the results");
  EXPECT_EQ(desk.find<QComboBox>("Saved step")->currentText(), "Saved step 1");
  desk.click("Training");
  QTest::qWait(1500);
  EXPECT_EQ(log.steps(), 1);

  desk.click("Watch the queue's job");
  desk.click("Stop");
  desk.wait_for("Stopped at step");
  wait_until("the runner's end", [] { return !Queue().has_runner(); });
  EXPECT_EQ(Queue().jobs().back().status, JobStatus::cancelled);
}

TEST(QueuePage, ASweepGoesOnWhileTheWindowIsClosed) {
  Desk desk;
  desk.open(desk.write_project());
  desk.click("Queue");
  desk.pick("Setting to vary", "Rank");
  desk.enter("Values", "2, 0");
  desk.wait_for("adapter.rank cannot be 0");
  desk.enter("Values", "2, 8, 16");
  desk.wait_for_rows("Jobs", 3);
  desk.click_row("Jobs", 2);
  desk.click("Remove");
  desk.wait_for_rows("Jobs", 2);
  desk.click("Run the queue");
  wait_until("the runner", [] { return Queue().has_runner(); });
  desk.close_window();
  desk.open_window();
  desk.click("Queue");
  desk.wait_for("Not running · 0 jobs waiting");
  std::vector<std::int64_t> ranks;
  for (const StoredRun& run : History().runs()) {
    if (fs::exists(run.exported)) ranks.push_back(run.project.settings.adapter.rank);
  }
  EXPECT_THAT(ranks, testing::ElementsAre(8, 2));
  desk.open(desk.home / "robot/project.toml");
  desk.click("Queue");
  desk.click("Add to the queue");
  desk.click("Run the queue");
  wait_until("the queue's run", [&] { return desk.studio->run.log().output().name == "robot"; });
}

}  // namespace
}  // namespace halftune
