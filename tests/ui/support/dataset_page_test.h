#pragma once

#include <QListView>
#include <QPlainTextEdit>
#include <limits>

#include "tests/ui/support/desk.h"
#include "ui/common/text.h"

namespace halftune {

class DatasetPageTest : public testing::Test {
 protected:
  void SetUp() override { project = desk.write_project(); }

  fs::path file(const std::string& name) const { return desk.home / "robot/pictures" / name; }

  std::string saved_caption(const std::string& name) const {
    desk.wait_until_saved();
    return read_file(file(name + ".txt"));
  }

  void open_without_two_captions() {
    fs::remove(file("02-beach.txt"));
    fs::remove(file("03-night.txt"));
    desk.open(project);
    desk.wait_for("2 without a caption");
    desk.click("Caption…");
  }

  void open_with_a_table() {
    fs::remove(file("01-meadow.txt"));
    write_atomically(file("metadata.csv"), table);
    desk.open(project);
    desk.wait_for("From metadata.csv");
  }

  void add_to_dataset(const std::string& lines) const {
    write_atomically(project, replace_all(read_file(project), "[[dataset]]\n", "[[dataset]]\n" + lines));
  }

  void show_losses(const fs::path& of_project) const {
    RunLog log{.project = desk.studio->document.project()};
    log.project.file = of_project;
    log.as_of = std::numeric_limits<std::int64_t>::max();
    log.add(SourceLossesEvent{4,
                              {{file("01-meadow.png"), 9, 0.1, 0.9, false},
                               {file("02-beach.png"), 9, 0.13, 1.2, false},
                               {file("03-night.png"), 9, 0.25, 2.3, true}}});
    desk.studio->run.show(log);
  }

  QString caption_in_editor() { return desk.find<QPlainTextEdit>("Caption")->toPlainText(); }
  QString name_in_row(int row) {
    return desk.find<QListView>("Images")->model()->index(row, 0).data().toString();
  }

  QString script(const std::string& body) const {
    const fs::path path = desk.home.write("my tools/caption", "#!/bin/sh\n" + body + '\n');
    fs::permissions(path, fs::perms::owner_all);
    return '"' + to_qt(path) + '"';
  }

  Desk desk;
  fs::path project;
  std::string table = "file_name,text\n01-meadow.png,from the table\n";
};

}  // namespace halftune
