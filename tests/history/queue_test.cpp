#include "history/queue.h"

#include <unistd.h>

#include "history/queue_runner.h"
#include "project/snapshot.h"
#include "run/output_folder.h"
#include "tests/history/history_fixture.h"

namespace halftune {
namespace {

using testing::ElementsAre;

class Jobs : public HistoryFixture {
 protected:
  void add(const std::vector<std::string>& names) { queue.add(project, {}, Sweep{"output.name", names}); }

  // As another process sees it.
  std::string listed() const {
    std::vector<std::string> jobs;
    for (const QueuedJob& job : Queue(file).jobs())
      jobs.push_back(concat(job.name, " ", name_of(job.status)));
    return join(jobs, ", ");
  }

  static void end(QueueRunner& runner, QueuedJob job, JobStatus status, const std::string& error = "") {
    job.status = status;
    job.error = error;
    runner.report_end(job);
  }

  // As its child does, until it is killed.
  void train(std::int64_t job) const {
    Recorder(queue.request(job), medium, file, job).record(started_after(0));
  }

  Queue queue{file};
};

TEST_F(Jobs, ASweepAddsAJobForEachValue) {
  queue.add(folder.path(), {"train.steps=5", "adapter.rank=4"}, Sweep{"adapter.rank", {"8", "16"}});
  EXPECT_EQ(listed(), "dog-rank_8 waiting, dog-rank_16 waiting");
  EXPECT_THAT(queue.jobs().back().overrides,
              ElementsAre("train.steps=5", "adapter.rank=4", "adapter.rank=16"));
  const Settings expected =
      fresh({"train.steps=5", "adapter.rank=16", "output.name=dog-rank_16"}).project.settings;
  fs::remove(project);
  EXPECT_EQ(to_snapshot(queue.request(2).project.settings), to_snapshot(expected));
}

TEST_F(Jobs, OneWithoutStoredSettingsReadsItsFileUntilItHasTrained) {
  add({"a"});
  other_program().exec("UPDATE jobs SET settings = NULL");
  write_atomically(project, "adapter.rank = 2\n" + read_file(project));
  train(1);
  fs::remove(project);
  EXPECT_EQ(queue.request(1).project.settings.adapter.rank, 2);
}

TEST_F(Jobs, AnInterruptedJobNeverResumesAnotherRun) {
  add({"dog"});
  train(1);
  record(fresh(), {started_after(0), step_of(1), checkpoint_of(1), stopped_at(1)});
  write_atomically(OutputFolder{folder / "output", "dog"}.checkpoint(1), "");
  EXPECT_EQ(QueueRunner(file).take_job().value().name, "dog-v2");
  EXPECT_FALSE(queue.request(1).resume);
  EXPECT_EQ(queue.request(1).project.settings.output.name, "dog-v2");
}

TEST_F(Jobs, OneThatTrainedWhileTheHistoryWasLockedResumes) {
  add({"dog"});
  SQLite::Database other = other_program();
  other.exec("BEGIN IMMEDIATE");
  train(1);
  other.exec("ROLLBACK");
  write_atomically(OutputFolder{folder / "output", "dog"}.checkpoint(1), "");
  EXPECT_EQ(QueueRunner(file).take_job().value().name, "dog");
  EXPECT_TRUE(queue.request(1).resume);
}

TEST_F(Jobs, OneBadValueAddsNothing) {
  EXPECT_THAT([&] { queue.add(project, {}, Sweep{"adapter.rank", {"8", "0"}}); },
              refuses_with("adapter.rank"));
  EXPECT_THAT([&] { queue.add(project, {}, Sweep{"adapter.rank", {}}); }, refuses_with("no values"));
  EXPECT_EQ(listed(), "");
}

TEST_F(Jobs, ANameIsNeverThatOfResultsAnotherJobOrALiveRun) {
  write_atomically(OutputFolder{folder / "output", "dog"}.final_export(), "");
  const Recorder live(fresh({"output.name=dog-v3"}), medium, file);
  ASSERT_TRUE(eventually([&] { return !History(file).runs().empty(); }));
  add({"dog", "dog"});
  EXPECT_EQ(listed(), "dog-v2 waiting, dog-v4 waiting");
}

TEST_F(Jobs, ANameTakenWhileTheJobWaitedIsReplaced) {
  add({"dog"});
  write_atomically(OutputFolder{folder / "output", "dog"}.final_export(), "");
  QueueRunner runner(file);
  EXPECT_EQ(runner.take_job().value().name, "dog-v2");
  EXPECT_EQ(listed(), "dog-v2 running");
}

TEST_F(Jobs, RunInOrderAndTheRunnerEndsWithTheLast) {
  add({"a"});
  QueueRunner runner(file);
  EXPECT_THAT([&] { const QueueRunner second(file); }, refuses_with("already running"));
  const QueuedJob first = runner.take_job().value();
  add({"b"});
  EXPECT_EQ(listed(), "a running, b waiting");
  end(runner, first, JobStatus::failed, "no model");
  end(runner, runner.take_job().value(), JobStatus::completed);
  EXPECT_EQ(listed(), "a failed, b completed");
  EXPECT_EQ(queue.jobs().front().error, "no model");
  EXPECT_TRUE(queue.has_runner());
  EXPECT_FALSE(runner.take_job());
  EXPECT_FALSE(queue.has_runner());
}

TEST_F(Jobs, MoveOnlyAmongThoseThatWait) {
  add({"a", "b", "c", "d"});
  QueueRunner runner(file);
  runner.take_job();
  queue.move(4, -1);
  EXPECT_EQ(listed(), "a running, b waiting, d waiting, c waiting");
  queue.move(3, -100);
  EXPECT_EQ(listed(), "a running, c waiting, b waiting, d waiting");
  queue.move(3, 100);
  queue.move(2, 1);
  EXPECT_EQ(runner.take_job().value().name, "d");
  EXPECT_THAT([&] { queue.move(1, 1); }, refuses_with("Only a waiting job"));
}

TEST_F(Jobs, RemovingCancelsOneThatRunsAndDropsAnyOther) {
  add({"a", "b"});
  QueueRunner runner(file);
  const QueuedJob job = runner.take_job().value();
  queue.remove(2);
  EXPECT_FALSE(runner.is_withdrawn(job));
  queue.remove(1);
  EXPECT_TRUE(runner.is_withdrawn(job));
  end(runner, job, JobStatus::waiting);
  EXPECT_EQ(listed(), "a cancelled");
  queue.remove(1);
  EXPECT_EQ(listed(), "");
  EXPECT_THAT([&] { queue.remove(1); }, refuses_with("There is no job 1"));
}

TEST_F(Jobs, ARetriedJobKeepsItsNameAndResumes) {
  add({"a"});
  EXPECT_THAT([&] { queue.retry(1); }, refuses_with("Only a failed or cancelled job"));
  QueueRunner runner(file);
  QueuedJob job = runner.take_job().value();
  job.step = 3;
  job.steps = 9;
  write_atomically(OutputFolder{folder / "output", "a"}.checkpoint(3), "");
  end(runner, job, JobStatus::failed, "it crashed");

  queue.retry(1);
  job = runner.take_job().value();
  EXPECT_EQ(job.name, "a");
  EXPECT_EQ(job.step, 3);
  EXPECT_EQ(job.error, "");
  EXPECT_TRUE(queue.request(1).resume);
}

TEST_F(Jobs, TheJobOfADeadRunnerWaitsAgainAndSoDoesTheNextRunner) {
  add({"a", "b"});
  int childs_copy = -1;
  {
    QueueRunner dying(file);
    ASSERT_TRUE(dying.earlier_child_has_ended());
    dying.take_job();
    childs_copy = ::dup(dying.child_descriptor());
  }
  EXPECT_EQ(listed(), "a waiting, b waiting");
  QueueRunner runner(file);
  EXPECT_FALSE(runner.earlier_child_has_ended());
  ::close(childs_copy);
  EXPECT_TRUE(runner.earlier_child_has_ended());
  EXPECT_EQ(runner.take_job().value().name, "a");
}

TEST_F(Jobs, AStopAppliesToThePresentRunnerOnly) {
  add({"a"});
  QueueRunner runner(file);
  EXPECT_FALSE(runner.asked_to_stop());
  queue.stop_runner();
  EXPECT_TRUE(runner.asked_to_stop());
  EXPECT_FALSE(runner.take_job());
  EXPECT_EQ(QueueRunner(file).take_job().value().name, "a");
}

}  // namespace
}  // namespace halftune
