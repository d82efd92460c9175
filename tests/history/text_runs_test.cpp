#include <nlohmann/json.hpp>

#include "history/history.h"
#include "run/event_json.h"
#include "tests/history/history_fixture.h"

namespace halftune {
namespace {

using testing::ElementsAre;

class TextRuns : public HistoryFixture {
 protected:
  TextRuns() { medium = Medium::text; }

  static StepEvent reading(std::int64_t step, std::int64_t tokens, double seconds) {
    return {.step = step, .loss = 2, .seconds = seconds, .tokens = tokens};
  }

  static ValidationEvent measured(std::int64_t step, double perplexity) {
    return {step, 1, step, perplexity};
  }
};

TEST_F(TextRuns, TokensPerplexityAndAnswersAreReplayed) {
  const std::vector<Event> events = {started_after(0),
                                     measured(0, 9.5),
                                     reading(1, 300, 0.5),
                                     measured(1, 4.25),
                                     PreviewEvent{1, "dog.txt", "Who barks?", "犬 does.\nLoudly.", ""},
                                     completed_at(1)};
  record(fresh(), events);
  std::vector<Event> replayed;
  History(file).replay(1, [&](const Event& event) { replayed.push_back(event); });
  ASSERT_EQ(replayed.size(), events.size());
  for (std::size_t index = 0; index < events.size(); ++index)
    EXPECT_EQ(event_json(replayed[index]).dump(), event_json(events[index]).dump());
}

TEST_F(TextRuns, TheSummaryForgetsWhatAResumeRepeats) {
  record(fresh(), {started_after(0), reading(1, 100, 1), measured(1, 8), checkpoint_of(1), reading(2, 500, 3),
                   measured(2, 5)});
  EXPECT_EQ(History(file).run(1).perplexity, 5);
  EXPECT_EQ(History(file).run(1).tokens_per_second, 150);
  record(resumed(), {started_after(1), stopped_at(1)});
  EXPECT_EQ(History(file).run(1).perplexity, 8);
  EXPECT_EQ(History(file).run(1).tokens_per_second, 100);
}

TEST_F(TextRuns, OneThatNeverStartedHasItsMediumButNoFigures) {
  record(fresh(), {FinishedEvent{.status = Outcome::failed, .error = "a bad record"}});
  const StoredRun run = History(file).run(1);
  EXPECT_EQ(run.medium, Medium::text);
  EXPECT_EQ(run.perplexity, std::nullopt);
  EXPECT_EQ(run.tokens_per_second, std::nullopt);
}

TEST_F(TextRuns, TheCsvHasTokens) {
  record(fresh(), {started_after(0), reading(1, 300, 0.5), reading(2, 7, 0), completed_at(2)});
  History(file).export_csv(1, folder / "steps.csv");
  EXPECT_THAT(split(trim(read_file(folder / "steps.csv")), '\n'),
              ElementsAre(testing::EndsWith(",memory_total,tokens,tokens_per_second"),
                          "1,2,1,false,0.5,0,0,ram,0,0,0,0,300,600", "2,2,1,false,0,0,0,ram,0,0,0,0,7,"));
}

TEST_F(TextRuns, AComparisonLeavesOutTheSettingsOfImages) {
  record(fresh(), {completed_at(0)});
  record(fresh({"train.pack=true", "train.noise_offset=0.1"}), {completed_at(0)});
  EXPECT_THAT(differing_settings(History(file).runs()),
              ElementsAre(testing::Field(&SettingDifference::key, "train.pack")));
}

}  // namespace
}  // namespace halftune
