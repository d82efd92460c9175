#include "history/history.h"

#include <cmath>

#include "run/output_folder.h"
#include "tests/history/history_fixture.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

class PastRuns : public HistoryFixture {
 protected:
  void SetUp() override {
    write_atomically(OutputFolder{folder / "output", "dog"}.checkpoint(1), "");
    record(fresh({"adapter.rank=8", "dataset.trigger=Zwx"}),
           {started_after(0), step_of(1), checkpoint_of(1), stopped_at(1)});
    record(fresh({"output.name=tabby", "dataset.1.path=more"}),
           {started_after(0), StepEvent{1, 0.1, 65536, false, 0.25, 2, 1e-5, {true, 1, 2, 3, 4}},
            StepEvent{2, NAN, 32768, true, 0.5, INFINITY, 0}, completed_at(2)});
  }

  std::vector<std::int64_t> found(std::string_view search) const {
    std::vector<std::int64_t> ids;
    for (const StoredRun& run : history.runs(search)) ids.push_back(run.id);
    return ids;
  }

  History history{file};
};

TEST_F(PastRuns, ASearchWantsEveryWordInAnyCase) {
  history.annotate(1, "Best so far: 100% sharp");
  EXPECT_THAT(found(" "), ElementsAre(2, 1));
  EXPECT_THAT(found("project.toml"), ElementsAre(2, 1));
  EXPECT_THAT(found("TABBY"), ElementsAre(2));
  EXPECT_THAT(found("completed"), ElementsAre(2));
  EXPECT_THAT(found("best  zwx"), ElementsAre(1));
  EXPECT_THAT(found("rank=8"), ElementsAre(1));
  EXPECT_THAT(found("%"), ElementsAre(1));
  EXPECT_THAT(found("best tabby"), IsEmpty());
}

TEST_F(PastRuns, TheNameOfASettingDoesNotFindEveryRun) {
  history.annotate(1, "the learning rate is too high");
  EXPECT_THAT(found("learning rate"), ElementsAre(1));
}

TEST_F(PastRuns, ANoteReplacesTheLastAndOutlivesAResume) {
  history.annotate(1, "first");
  history.annotate(1, "it's \"good\";\nnaïve");
  record(history.resume_request(1), {started_after(1), step_of(2), completed_at(2)});
  EXPECT_EQ(History(file).run(1).note, "it's \"good\";\nnaïve");
  EXPECT_EQ(history.run(2).note, "");
}

TEST_F(PastRuns, TheCsvHasARowForEachStep) {
  history.export_csv(2, folder / "steps.csv");
  EXPECT_EQ(read_file(folder / "steps.csv"),
            "step,loss,scale,skipped,seconds,gradient_norm,learning_rate,memory_kind,memory_allocated,"
            "memory_reserved,memory_peak,memory_total\n"
            "1,0.1,65536,false,0.25,2,1e-05,vram,1,2,3,4\n"
            "2,,32768,true,0.5,,0,ram,0,0,0,0\n");
  EXPECT_THAT([&] { history.export_csv(2, file); }, refuses_with("is the history itself"));
}

TEST_F(PastRuns, AComparisonHasOnlyTheSettingsThatDiffer) {
  EXPECT_THAT(differing_settings({}), IsEmpty());
  EXPECT_THAT(differing_settings({history.run(1), history.run(1)}), IsEmpty());
  const auto differences = differing_settings({history.run(1), history.run(2)});
  std::vector<std::string> keys(differences.size());
  std::ranges::transform(differences, keys.begin(), &SettingDifference::key);
  EXPECT_THAT(keys, testing::UnorderedElementsAre("dataset.0.trigger", "dataset.1.path", "adapter.rank",
                                                  "output.name"));
  EXPECT_THAT(differences, testing::Contains(FieldsAre("adapter.rank", ElementsAre("8", "16"))));
  EXPECT_THAT(differences, testing::Contains(FieldsAre("dataset.1.path", ElementsAre("(none)", testing::_))));
}

TEST(Comparison, ARunHasNoValueForTheKeysOfAnotherTask) {
  const auto run_of = [](TaskKind task, std::int64_t rank) {
    StoredRun run;
    run.project.settings.task = task;
    run.project.settings.adapter.rank = rank;
    return run;
  };
  EXPECT_THAT(differing_settings({run_of(TaskKind::full, 4), run_of(TaskKind::full, 8)}), IsEmpty());
  EXPECT_THAT(
      differing_settings({run_of(TaskKind::lora, 4), run_of(TaskKind::full, 8)}),
      ElementsAre(FieldsAre("task", testing::_), FieldsAre("adapter.rank", ElementsAre("4", "(none)"))));
}

TEST_F(PastRuns, AResumeUsesTheStoredSettingsAndNotTheFile) {
  fs::remove(project);
  const TrainRequest request = history.resume_request(1);
  EXPECT_TRUE(request.resume);
  EXPECT_EQ(request.project.settings.adapter.rank, 8);
  EXPECT_THAT([&] { history.resume_request(2); }, refuses_with("is complete"));
}

TEST_F(PastRuns, AResumeDoesNotBeginAgainWhereTheCheckpointsHaveGone) {
  fs::rename(folder / "output", folder / "elsewhere");
  EXPECT_THAT([&] { history.resume_request(1); }, refuses_with("no longer in"));
}

TEST_F(PastRuns, ARerunLeavesEarlierResultsAlone) {
  const TrainRequest request = history.rerun_request(1);
  EXPECT_FALSE(request.resume);
  EXPECT_THAT(differing_settings({history.run(1), {.project = request.project}}),
              ElementsAre(FieldsAre("output.name", ElementsAre("\"dog\"", "\"dog-v2\""))));
}

TEST_F(PastRuns, UnreadableSettingsHideNoRunAndTrainNothing) {
  other_program().exec("UPDATE runs SET settings = '{\"adapter.rank\": \"many\"}' WHERE id = 1");
  EXPECT_THAT(found(""), ElementsAre(2, 1));
  EXPECT_EQ(history.run(1).name(), "dog");
  EXPECT_THAT(history.run(1).error, testing::HasSubstr("stored settings are damaged"));
  EXPECT_THAT([&] { history.resume_request(1); }, refuses_with("cannot be used"));
  EXPECT_THAT([&] { history.rerun_request(1); }, refuses_with("cannot be used"));
}

TEST_F(PastRuns, AnUnknownRunIsRefused) {
  const auto unknown = refuses_with("There is no run 7");
  EXPECT_THAT([&] { history.run(7); }, unknown);
  EXPECT_THAT([&] { history.replay(7, [](const Event&) {}); }, unknown);
  EXPECT_THAT([&] { history.annotate(7, "note"); }, unknown);
  EXPECT_THAT([&] { history.export_csv(7, folder / "steps.csv"); }, unknown);
  EXPECT_FALSE(fs::exists(folder / "steps.csv"));
}

}  // namespace
}  // namespace halftune
