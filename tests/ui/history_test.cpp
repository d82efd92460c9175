#include <QComboBox>
#include <QCoreApplication>
#include <QHeaderView>
#include <QListWidget>
#include <QProcess>
#include <QScopeGuard>
#include <QTest>
#include <QTreeWidget>
#include <algorithm>
#include <cmath>

#include "history/queue.h"
#include "history/recorder.h"
#include "tests/ui/support/desk.h"
#include "tests/ui/support/past_runs.h"
#include "ui/charts/chart.h"
#include "ui/common/preview_tile.h"
#include "ui/common/text.h"
#include "ui/history/run_columns.h"

namespace halftune {
namespace {

QStringList listed(Desk& desk, const char* column) {
  const QAbstractItemModel* runs = desk.find<QTreeView>("Runs")->model();
  QStringList cells;
  for (int row = 0; row < runs->rowCount(); ++row)
    cells << runs->index(row, run_column(column)).data().toString();
  return cells;
}

TEST(HistoryPage, SortsByNumbersKeepsTheSelectionAndComparesPreviewsAndValidation) {
  Desk desk;
  const fs::path project = desk.write_project();
  const fs::path meadow = desk.home / "robot/pictures/01-meadow.png";
  const fs::path night = desk.home / "robot/pictures/03-night.png";
  record_past_run(project,
                  {{"output.name=r16", "adapter.rank=16", "train.learning_rate=5e-5"}, 0.5, 0.3, meadow});
  record_past_run(project,
                  {{"output.name=r128", "adapter.rank=128", "train.learning_rate=2.5e-4"}, 40, 0.2, night});
  record_past_run(project, {{"output.name=r8", "adapter.rank=8", "train.learning_rate=0.02"}, 6});
  desk.keyboard_only = true;
  desk.click("History");
  desk.wait_for_rows("Runs", 3);
  const auto* runs = desk.find<QTreeView>("Runs");
  EXPECT_EQ(runs->model()->index(1, 0).data(tile_image), to_qt(night));
  const auto sorted_by = [&](const char* column) {
    desk.choose_in_context_menu("Runs", "Sort by");
    desk.choose_in_menu(column);
    return listed(desk, column);
  };
  EXPECT_EQ(sorted_by("Run"), (QStringList{"r8 (#3)", "r16 (#1)", "r128 (#2)"}));
  EXPECT_EQ(sorted_by("Rank"), (QStringList{"8", "16", "128"}));
  EXPECT_EQ(sorted_by("Rate"), (QStringList{"5e-5", "2.5e-4", "0.02"}));
  EXPECT_EQ(sorted_by("Duration"), (QStringList{"50 s", "10 min", "1 h 6 min"}));
  EXPECT_EQ(sorted_by("Best validation"), (QStringList{"0.2", "0.3", "–"}));
  EXPECT_EQ(sorted_by("Best validation"), (QStringList{"0.3", "0.2", "–"}));
  EXPECT_EQ(runs->selectionModel()->selectedRows().value(0).data(), "r8 (#3)");

  desk.click_row("Runs", 0);
  desk.press(Qt::Key_Down, Qt::ShiftModifier);
  const auto* chart = dynamic_cast<Chart*>(desk.find<QWidget>("Validation loss")->parentWidget());
  wait_until("both curves", [&] { return chart->readout(50).count("<b>") == 2; });
  EXPECT_THAT(chart->readout(50).toStdString(), testing::ContainsRegex("r16.*0.3.*r128.*0.2"));
  const auto* tiles = desk.find<QListWidget>("Previews of the runs");
  ASSERT_EQ(tiles->count(), 2);
  EXPECT_EQ(tiles->item(0)->data(tile_image), to_qt(meadow));
  EXPECT_EQ(tiles->item(1)->data(tile_image), to_qt(night));
}

TEST(HistoryPage, DeletesCheckpointsAndThenAllThatARunOfEachTaskWroteOnceThatIsConfirmed) {
  Desk desk;
  const fs::path project = desk.write_project("steps = 3\n[checkpoint]\nevery = 1");
  const fs::path output = desk.home / "robot/output";
  for (const QString task : {"controlnet", "embedding", "full"}) {
    run_headless({"train", to_qt(project), "--set", "task=" + task, "--set", "output.name=" + task, "--set",
                  "train.steps=2", "--set", "train.learning_rate=1e-2", "--set", "preview.every=0", "--set",
                  "output.tensorboard=true", "--set",
                  task == "embedding" ? "embedding.token=sks" : "output.format=diffusers"});
  }
  run_headless(
      {"train", to_qt(desk.write_text_project("steps = 1")), "--set", "output.dir=" + to_qt(output)});
  desk.open(project);
  desk.train_to_the_end();
  desk.keyboard_only = true;
  desk.click("Results");
  desk.pick("Saved step", "Saved step 2");
  desk.click("Star this step as your pick");
  desk.click("Generate");
  desk.wait_for("robot-try-2.png");

  desk.click("History");
  desk.wait_for_rows("Runs", 5);
  desk.click("Delete checkpoints…");
  desk.click("Delete the ticked checkpoints");
  desk.wait_for("Deleted 1 checkpoint.");
  EXPECT_THAT(desk.studio->run.log().output().checkpoint_steps(), testing::ElementsAre(2, 3));
  EXPECT_FALSE(fs::exists(output / "robot-1.safetensors") || desk.studio->run.log().checkpoints.contains(1));

  desk.click_row("Runs", 0);
  desk.press(Qt::Key_Delete);
  desk.wait_for("Delete robot?");
  desk.press(Qt::Key_Return);
  desk.click_row("Runs", 0);
  EXPECT_EQ(History().runs().size(), 5);
  desk.press(Qt::Key_A, Qt::ControlModifier);
  desk.choose_in_context_menu("Runs", "Delete…");
  desk.click("Delete the files too");
  desk.wait_for("No runs yet");
  EXPECT_FALSE(desk.studio->run.log().exists());
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(output))
    EXPECT_THAT(entry.path().filename().string(), testing::AnyOf("checkpoints", "previews")) << entry.path();
}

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
  EXPECT_EQ(listed(desk, "Loss, smoothed"), QStringList{"54.5"});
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

  desk.click("Queue");
  desk.wait_for("0 jobs waiting · about ");
  EXPECT_NE(desk.find<QTreeWidget>("Jobs")->topLevelItem(1)->text(4), "–");
  desk.click("Training");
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

TEST(QueuePage, ASweepOfTwoSettingsIsComparedAndCleared) {
  Desk desk;
  const fs::path project = desk.write_project("steps = 1");
  record_past_run(project, {{"output.name=earlier"}});
  desk.open(project);
  desk.keyboard_only = true;
  desk.click("Queue");
  desk.pick("Setting to vary", "Rank");
  desk.type("Values", "2, 8");
  desk.pick("Second setting to vary", "Learning rate");
  desk.type("Second values", "1e-3, 1e-2");
  desk.click("Add 4 jobs");
  desk.click_row("Jobs", 3);
  desk.choose_in_context_menu("Jobs", "Remove");
  desk.wait_for_rows("Jobs", 3);
  desk.click("Run the queue");
  desk.wait_for("Not running · 0 jobs waiting");
  desk.click("Compare this sweep");
  desk.wait_for("What differs");
  const auto* differences = desk.find<QTreeWidget>("Run settings");
  const auto row = [&](int index) {
    const QTreeWidgetItem* item = differences->topLevelItem(index);
    return QStringList{item->text(0), item->text(1), item->text(2), item->text(3), item->text(4)};
  };
  EXPECT_EQ(row(0), (QStringList{"Rank", "2", "2", "8", ""}));
  EXPECT_EQ(row(1), (QStringList{"Learning rate", "0.001", "0.01", "0.001", ""}));
  desk.wait_for_rows("Previews of the runs", 3);

  desk.click("Queue");
  desk.click("Clear finished");
  desk.wait_for("The queue is empty");
  EXPECT_EQ(History().runs().size(), 4);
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
