#include "history/database.h"

#include "history/queue.h"
#include "tests/history/history_fixture.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class HistoryFile : public HistoryFixture {
 protected:
  void record_a_run() const { record(fresh(), {started_after(0), step_of(1), completed_at(1)}); }

  // Opens it as a release with these further migrations would.
  void migrate(const std::vector<const char*>& further) const {
    std::vector<const char*> scripts(history_migrations().begin(), history_migrations().end());
    scripts.insert(scripts.end(), further.begin(), further.end());
    const Database database(file, std::chrono::seconds(1), scripts);
  }

  std::string answer(const std::string& sql) const { return other_program().execAndGet(sql).getString(); }

  void expect_recording_refused(const std::string& cause) const {
    const std::string before = read_file(file);
    EXPECT_THAT(try_to_record(fresh({"output.name=cat"}), {started_after(0), step_of(1), completed_at(1)}),
                testing::Contains(AllOf(HasSubstr("once the history can be written"),
                                        HasSubstr(file.string()), HasSubstr(cause))));
    EXPECT_TRUE(read_file(file) == before);
  }

  void expect_all_use_refused(const std::string& cause) const {
    const std::string before = read_file(file);
    expect_recording_refused(cause);
    EXPECT_THAT([&] { History(file).runs(); }, fails_with(cause));
    EXPECT_THAT([&] { Queue(file).add(project); }, fails_with(cause));
    EXPECT_TRUE(read_file(file) == before);
  }

  const std::size_t version = history_migrations().size();
};

TEST_F(HistoryFile, ANewOneHasAVersionAndAWriteAheadLog) {
  file = folder / "not" / "there" / "history.sqlite";
  EXPECT_THAT(History(file).runs(), testing::IsEmpty());
  EXPECT_EQ(answer("PRAGMA user_version"), concat(version));
  EXPECT_EQ(answer("PRAGMA journal_mode"), "wal");
}

TEST_F(HistoryFile, EachMigrationRunsOnceAndKeepsTheRuns) {
  record_a_run();
  const char* first = "ALTER TABLE runs ADD stars INTEGER DEFAULT 3";
  migrate({first});
  migrate({first, "UPDATE runs SET stars = stars + 1"});
  EXPECT_EQ(answer("PRAGMA user_version"), concat(version + 2));
  EXPECT_EQ(answer("SELECT name || stars FROM runs"), "dog4");
}

TEST_F(HistoryFile, OneOfVersion1KeepsItsRunsAsRunsOnImages) {
  {
    Database old(file, std::chrono::seconds(1), history_migrations().first(1));
    old.write([&] {
      old.execute(
          "INSERT INTO runs (owner, output_dir, name, status, started_at) VALUES (1, 'out', 'old', "
          "'stopped', 1)");
      old.execute("INSERT INTO steps VALUES (1, 1, 0.5, 1, 0, 2, 3, 4, 0, 0, 0, 0, 0, x'')");
    });
  }
  record_a_run();
  EXPECT_EQ(answer("PRAGMA user_version"), concat(version));
  const History history(file);
  EXPECT_EQ(history.runs().size(), 2);
  EXPECT_EQ(history.run(1).medium, Medium::images);
  history.export_csv(1, folder / "steps.csv");
  EXPECT_THAT(read_file(folder / "steps.csv"), testing::EndsWith("\n1,0.5,1,false,2,3,4,ram,0,0,0,0\n"));
}

TEST_F(HistoryFile, AMigrationThatFailsChangesNothing) {
  record_a_run();
  EXPECT_THROW(migrate({"DELETE FROM runs", "DELETE FROM no_such_table"}), RunError);
  EXPECT_EQ(answer("PRAGMA user_version"), concat(version));
  EXPECT_EQ(History(file).run(1).name(), "dog");
}

TEST_F(HistoryFile, ALaterReleasesIsLeftAsItIs) {
  record_a_run();
  migrate({"CREATE TABLE later (thing)"});
  expect_all_use_refused("from a newer Halftune");
}

TEST_F(HistoryFile, OneThatIsNoDatabaseIsLeftAsItIs) {
  write_atomically(file, std::string(10'000, 'x'));
  expect_all_use_refused("damaged");
}

TEST_F(HistoryFile, ARunThatADamagedOneMissedIsInTheNext) {
  write_atomically(file, std::string(10'000, 'x'));
  expect_recording_refused("damaged");
  fs::remove(file);
  EXPECT_EQ(History(file).run(1).name(), "cat");
}

TEST_F(HistoryFile, AnotherProgramsIsLeftAsItIs) {
  other_program().exec("CREATE TABLE recipes (name); PRAGMA user_version = 1");
  expect_all_use_refused("is not Halftune's");
}

TEST_F(HistoryFile, ATruncatedOneIsLeftAsItIs) {
  record_a_run();
  fs::resize_file(file, fs::file_size(file) / 2);
  expect_all_use_refused("damaged");
}

TEST_F(HistoryFile, NoRunIsWrittenIntoOneWithAnyPageDamaged) {
  record_a_run();
  const std::size_t page = std::stoul(answer("PRAGMA page_size"));
  const std::string whole = read_file(file);
  for (std::size_t offset = 0; offset < whole.size(); offset += page) {
    SCOPED_TRACE(offset);
    file = folder.write(concat(offset, ".sqlite"), std::string(whole).replace(offset, page, page, '\xff'));
    expect_recording_refused("damaged");
  }
}

TEST_F(HistoryFile, ALockedOneIsLeftAsItIsAndCanStillBeRead) {
  record_a_run();
  const std::string before = read_file(file);
  SQLite::Database other = other_program();
  other.exec("BEGIN IMMEDIATE");
  EXPECT_THAT(try_to_record(fresh(), {completed_at(0)}),
              testing::Contains(AllOf(HasSubstr("once the history can be written"), HasSubstr("locked"))));
  EXPECT_THAT(History(file).runs(), ElementsAre(testing::Field(&StoredRun::id, 1)));
  other.exec("ROLLBACK");
  EXPECT_TRUE(read_file(file) == before);
}

TEST_F(HistoryFile, OneThatCannotBeMadeCostsOnlyAWarning) {
  file = project / "history.sqlite";
  EXPECT_THAT(try_to_record(fresh(), {completed_at(0)}),
              testing::Contains(HasSubstr("missing from the history")));
}

TEST_F(HistoryFile, ARowThatCannotHaveBeenWrittenIsReportedAsDamage) {
  record_a_run();
  other_program().exec("UPDATE events SET body = x'ff'");
  EXPECT_THAT([&] { History(file).replay(1, [](const Event&) {}); }, fails_with("damaged"));
  other_program().exec("UPDATE runs SET status = 'elsewhere'");
  EXPECT_THAT([&] { History(file).runs(); }, fails_with("damaged"));
}

}  // namespace
}  // namespace halftune
