#include "tests/history/history_fixture.h"

// TensorBoard's own reader checks the files in tests/cli/test_tensorboard.py.
namespace halftune {
namespace {

class TensorBoardFiles : public HistoryFixture {
 protected:
  TrainRequest request = resumed({"output.tensorboard=true"});
  fs::path board = request.project.settings.output.dir / "tensorboard" / request.project.settings.output.name;

  bool sitting_holds(int number, const char* tag) const {
    return read_file(board / concat("events.out.tfevents.00000", number, ".halftune")).find(tag) !=
           std::string::npos;
  }
};

TEST_F(TensorBoardFiles, AValidationThatAResumeRepeatsIsWrittenOnlyIfTheFirstWasPurged) {
  const ValidationEvent validation{.step = 2, .loss = 1};
  const std::vector<std::vector<Event>> sittings = {{started_after(0), step_of(1), step_of(2), validation},
                                                    {started_after(2), validation},
                                                    {started_after(1), step_of(2)},
                                                    {started_after(2), validation}};
  for (const auto& events : sittings) EXPECT_THAT(try_to_record(request, events), testing::IsEmpty());
  EXPECT_TRUE(sitting_holds(1, "validation/loss"));
  EXPECT_FALSE(sitting_holds(2, "validation/loss"));
  EXPECT_TRUE(sitting_holds(4, "validation/loss"));
}

TEST_F(TensorBoardFiles, DamagedFilesAndAMissingPreviewCostNothingElse) {
  write_atomically(board / "events.out.tfevents.000001.halftune", "");
  write_atomically(board / "events.out.tfevents.000002.halftune",
                   std::string("\4\0\0\0\0\0\0\0....\xFF\xFF\xFF\xFF....", 20));
  const PreviewEvent gone{.step = 2, .path = (board / "dog-000002-1.png").string()};
  EXPECT_THAT(try_to_record(request, {started_after(2), gone, step_of(3)}), testing::IsEmpty());
  EXPECT_TRUE(sitting_holds(3, "train/loss"));
}

TEST_F(TensorBoardFiles, AreWrittenEvenIfTheHistoryCannotBe) {
  write_atomically(file, std::string(4096, 'x'));
  EXPECT_THAT(try_to_record(request, {started_after(0), step_of(1)}),
              testing::ElementsAre(testing::HasSubstr("history")));
  EXPECT_TRUE(sitting_holds(1, "train/loss"));
}

}  // namespace
}  // namespace halftune
