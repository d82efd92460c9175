#include <sys/resource.h>
#include <unistd.h>

#include <QApplication>
#include <QLabel>
#include <cstdlib>
#include <fstream>

#include "tests/ui/support/desk.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

// Lowers one of this process's limits for as long as it lives.
class Limit {
 public:
  Limit(int resource, rlim_t value) : resource_(resource) {
    ::getrlimit(resource, &earlier_);
    const rlimit lowered{value, earlier_.rlim_max};
    ::setrlimit(resource, &lowered);
  }
  ~Limit() { ::setrlimit(resource_, &earlier_); }

 private:
  int resource_;
  rlimit earlier_{};
};

rlim_t address_space_in_use() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * ::getpagesize();
}

TEST(Failures, AMissingModelLeadsToItsSetting) {
  Desk desk;
  const fs::path project = desk.write_project();
  const std::string model = fs::canonical(resource_path("demo/base.safetensors"));
  write_atomically(project, replace_all(read_file(project), model, "moved.safetensors"));
  desk.open(project);
  desk.type("Caption", "kept");
  desk.train_to_the_end();
  EXPECT_THAT(desk.find<QLabel>("Notice")->text().toStdString(), testing::HasSubstr("moved.safetensors"));
  EXPECT_EQ(read_file(desk.home / "robot/pictures/01-meadow.txt"), "kept\n");
  desk.click("Show the setting");
  EXPECT_EQ(QApplication::focusWidget()->accessibleName(), "Model");
  desk.wait_for("Not ready");
  desk.drop("Model", model);
  desk.click("Try again");
  desk.wait_for("Training has finished");
}

TEST(Failures, AProjectThatCannotFitStillShowsItsImages) {
  Desk desk;
  desk.open(desk.write_project("steps = 4\nmemory_limit_gib = 0.01"));
  desk.find<QWidget>("Caption");
  desk.click("Settings");
  desk.wait_for("Not ready");
  EXPECT_TRUE(desk.shows("It would fit with train.memory_limit_gib"));
  EXPECT_FALSE(desk.studio->check.report()->images.empty());
  desk.click("Show the setting");
  desk.enter("Memory limit, GiB", "4");
  desk.wait_for("It needs no gradient checkpointing");
}

TEST(Failures, TheCheckAnnouncesADownloadAndNeverStartsOne) {
  Desk desk;
  desk.open(desk.write_project());
  // The tests' HF_ENDPOINT is no address, so any try at a download would fail the check.
  ::setenv("HF_HUB_OFFLINE", "0", 1);
  desk.click("Settings");
  desk.enter("Model", "org/name");
  EXPECT_NO_THROW(desk.wait_for("will be downloaded"));
  desk.wait_until_saved();
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_THAT(read_file(desk.home / "robot/project.toml"), testing::HasSubstr("path = \"org/name\""));
}

TEST(Failures, AnEmptyFolderSaysWhatToPutInIt) {
  Desk desk;
  fs::create_directory(desk.home / "empty");
  desk.drop("Choose your images", desk.home / "empty");
  desk.wait_for("holds no images");
  const fs::path project = desk.write_project();
  fs::rename(desk.home / "robot/pictures", desk.home / "elsewhere");
  fs::create_directory(desk.home / "robot/pictures");
  desk.open(project);
  desk.wait_for("Put JPEG, PNG or WebP files in");
  desk.click("Choose another folder");
  EXPECT_EQ(QApplication::focusWidget()->accessibleName(), "Data");
  desk.enter("Data", "../elsewhere");
  desk.wait_for("Ready to train");
}

TEST(Failures, AProjectThatDoesNotLoadNamesItsFault) {
  Desk desk;
  desk.press(Qt::Key_O, Qt::ControlModifier);
  desk.answer_file_dialog(desk.write_project("stpes = 4"));
  desk.wait_for("stpes");
  EXPECT_TRUE(desk.shows("Open the file"));
}

TEST(Failures, RunningOutOfMemoryLeadsToTheSettingsAndTheNextRunWorks) {
  Desk desk;
  desk.open(desk.write_project("steps = 2\nresolution = 4096"));
  {
    const Limit limit(RLIMIT_AS, address_space_in_use() + (rlim_t{1} << 30));
    desk.train_to_the_end();
  }
  EXPECT_THAT(desk.find<QLabel>("Notice")->text().toStdString(), testing::StartsWith("Out of memory."));
  desk.click("Show the setting");
  desk.find<QWidget>("Base precision");
  desk.show_setting("train.resolution");
  desk.enter("Resolution", "64");
  desk.click("Try again");
  desk.wait_for("Training has finished");
}

TEST(Failures, AFullDiskKeepsEditsUntilThereIsRoom) {
  Desk desk;
  const fs::path project = desk.write_project();
  const std::string written = read_file(project);
  desk.open(project);
  {
    const Limit limit(RLIMIT_FSIZE, 0);
    desk.enter("Caption", "hard work");
    desk.wait_for("Your captions are kept here");
    desk.click("Settings");
    desk.enter("Rank", "8");
    desk.wait_for("Your settings are kept here");
    desk.window->close();
    desk.wait_for("Some edits cannot be saved");
    desk.press(Qt::Key_Escape);
    EXPECT_EQ(read_file(project), written);
  }
  desk.close_window();
  EXPECT_EQ(read_file(desk.home / "robot/pictures/01-meadow.txt"), "hard work\n");
  EXPECT_EQ(load_project(project).settings.adapter.rank, 8);
}

TEST(Failures, ACaptionThatCannotBeSavedCanBeDiscarded) {
  Desk desk;
  desk.open(desk.write_project());
  {
    const Limit limit(RLIMIT_FSIZE, 0);
    desk.enter("Caption", "never mind");
    desk.press(Qt::Key_R, Qt::ControlModifier);
    desk.press(Qt::Key_R, Qt::ControlModifier);
    wait_until("both tries to end", [&] { return !desk.studio->edits.writer.busy(); });
    EXPECT_FALSE(desk.studio->run.active());
    desk.click("Discard them");
  }
  desk.train_to_the_end();
  EXPECT_THAT(read_file(desk.home / "robot/pictures/01-meadow.txt"), testing::StartsWith("a robot"));
}

TEST(Failures, AFullDiskPausesTheRunUntilThereIsRoom) {
  Desk desk;
  desk.open(desk.write_project("steps = 100000"));
  desk.press(Qt::Key_R, Qt::ControlModifier);
  RunSession& run = desk.studio->run;
  wait_until("a step", [&] { return run.log().step() > 0; });
  std::int64_t paused_at = 0;
  {
    const Limit limit(RLIMIT_FSIZE, 1000);
    run.send(Command::save);
    desk.wait_for("could not be saved");
    EXPECT_EQ(run.state(), RunState::paused);
    paused_at = run.log().step();
  }
  wait_until("a further step", [&] { return run.log().step() > paused_at; });
  EXPECT_EQ(run.state(), RunState::training);
  EXPECT_TRUE(fs::exists(run.log().output().checkpoint(paused_at)));
}

TEST(Failures, AFullDiskOnClosingKeepsTheRunInMemory) {
  Desk desk;
  desk.open(desk.write_project("steps = 100000"));
  desk.press(Qt::Key_R, Qt::ControlModifier);
  const RunLog& log = desk.studio->run.log();
  wait_until("a step", [&] { return log.step() > 0; });
  {
    const Limit limit(RLIMIT_FSIZE, 1000);
    desk.window->close();
    desk.click("Save and close");
    desk.wait_for("could not be saved");
    desk.click("Try again");
    desk.wait_for("could not be saved");
    EXPECT_TRUE(desk.studio->run.active());
  }
  const std::int64_t step = log.step();
  wait_until("the window to close", [&] { return !desk.window->isVisible(); });
  EXPECT_TRUE(fs::exists(log.output().checkpoint(step)));
}

}  // namespace
}  // namespace halftune
