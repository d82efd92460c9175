#include "history/queue.h"
#include "history/queue_runner.h"
#include "tests/history/history_fixture.h"

namespace halftune {
namespace {

using RunOutlines = HistoryFixture;
using SweptJobs = HistoryFixture;

StepEvent step_taking(std::int64_t step, double seconds) { return {.step = step, .seconds = seconds}; }

TEST_F(RunOutlines, GiveTheBestValidationAndTheNewestPreviewAndCountEachStepOnce) {
  record(fresh(), {started_after(0), ValidationEvent{0, 0.1}, step_taking(1, 1), PreviewEvent{1, "1-1.png"},
                   step_taking(2, 2), checkpoint_of(2), ValidationEvent{2, 0.5, 2}, step_taking(3, 100)});
  record(resumed(), {started_after(2), step_taking(3, 100), RescueEvent{.step = 2}, step_taking(3, 4),
                     step_taking(4, 8), ValidationEvent{4, 0.7, 2}, PreviewEvent{4, "4-1.png"},
                     PreviewEvent{4, "4-2.png"}, completed_at(4)});
  record(fresh({"output.name=bare"}), {started_after(0), stopped_at(0)});
  const History history(file);
  EXPECT_EQ(history.run(1).seconds, 15);
  const std::map<std::int64_t, RunOutline> outlines = history.outlines();
  EXPECT_EQ(outlines.at(1).preview, "4-1.png");
  EXPECT_EQ(outlines.at(1).best.value().loss, 0.5);
  EXPECT_EQ(outlines.at(2).preview, "");
  EXPECT_FALSE(outlines.at(2).best);
}

TEST_F(SweptJobs, TwoSweepsGiveEveryPairAndOnlyFinishedJobsAreCleared) {
  Queue queue(file);
  const Sweep ranks{"adapter.rank", {"8", "16"}};
  EXPECT_THAT([&] { queue.add(project, {}, ranks, ranks); }, refuses_with("swept twice"));
  queue.add(project, {}, ranks, Sweep{"train.learning_rate", {"1e-4", "3e-4"}});
  queue.add(project);
  std::vector<std::string> listed;
  for (const QueuedJob& job : queue.jobs()) {
    const Settings settings = queue.request(job.id).project.settings;
    listed.push_back(
        concat(job.name, " ", settings.adapter.rank, " ", settings.train.learning_rate, " ", job.sweep));
  }
  EXPECT_THAT(listed, testing::ElementsAre("dog-rank_8-learning_rate_1e-4 8 0.0001 1",
                                           "dog-rank_8-learning_rate_3e-4 8 0.0003 1",
                                           "dog-rank_16-learning_rate_1e-4 16 0.0001 1",
                                           "dog-rank_16-learning_rate_3e-4 16 0.0003 1", "dog 16 0.0001 0"));
  QueueRunner runner(file);
  for (const JobStatus status :
       {JobStatus::completed, JobStatus::failed, JobStatus::cancelled, JobStatus::running}) {
    QueuedJob job = runner.take_job().value();
    job.status = status;
    runner.report_end(job);
  }
  queue.clear_finished();
  std::vector<JobStatus> left;
  for (const QueuedJob& job : queue.jobs()) left.push_back(job.status);
  EXPECT_THAT(left, testing::ElementsAre(JobStatus::failed, JobStatus::running, JobStatus::waiting));
}

TEST_F(SweptJobs, TimeLeftGoesByAJobsOwnStepsOrThoseOfOneThatCostsTheSame) {
  Queue queue(file);
  queue.add(project, {}, Sweep{"train.batch_size", {"1", "4"}}, Sweep{"train.steps", {"4", "1e2"}});
  queue.add(project);
  EXPECT_THAT(seconds_left(queue.jobs()), testing::IsEmpty());
  QueueRunner runner(file);
  QueuedJob job = runner.take_job().value();
  Recorder recorder(queue.request(job.id), medium, file, job.id);
  for (const Event& event : std::vector<Event>{started_after(0), step_taking(1, 3)}) recorder.record(event);
  recorder.finish();
  job.step = 1;
  job.steps = 4;
  runner.report_progress(job);
  EXPECT_THAT(seconds_left(queue.jobs()), testing::ElementsAre(testing::Pair(1, 9), testing::Pair(2, 300)));
}

}  // namespace
}  // namespace halftune
