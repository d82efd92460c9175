#include "run/suggestion.h"

#include <set>

#include "base/strings.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

Suggestion suggested_from(const std::map<std::int64_t, StepScore>& scores,
                          const std::map<std::int64_t, double>& losses = {},
                          const std::set<std::int64_t>& unsaved = {}) {
  return suggest_step({scores, losses, [&](std::int64_t step) {
                         return unsaved.contains(step) ? "" : concat("dog-", step);
                       }});
}

auto suggests(std::int64_t step, const std::string& reason, const std::string& trust = "") {
  return testing::FieldsAre(step, concat("dog-", step), testing::HasSubstr(reason),
                            testing::HasSubstr(trust));
}

TEST(Suggestion, IsTheMostAlikeSavedStep) {
  const std::map<std::int64_t, StepScore> scores = {
      {0, {4, 0.2}}, {100, {4, 0.6}}, {150, {4, 0.9}}, {200, {4, 0.7}}, {300, {4, 0.65}}};
  EXPECT_THAT(suggested_from(scores, {}, {150}),
              suggests(200, "highest likeness of the saved steps (0.70, from 0.20 before training)",
                       "4 previews a step"));
}

TEST(Suggestion, LeavesOutStepsThatCopy) {
  EXPECT_THAT(suggested_from({{0, {4, 0.2}}, {100, {4, 0.6}}, {200, {4, 0.7, 1}}, {300, {4, 0.8, 3}}}),
              suggests(100, "leaving out steps 200, 300, whose previews nearly copy"));
}

TEST(Suggestion, DoesNotAvoidCopiesByTakingAStepThatHasNotLearned) {
  EXPECT_THAT(suggested_from({{0, {1, 0.2}}, {100, {1, 0.25}}, {200, {1, 0.7, 1}}, {300, {1, 0.8, 1}}}),
              suggests(200, "it too nearly copies", "only 1 preview a step"));
}

TEST(Suggestion, SettlesATieByValidationOrElseByAge) {
  const std::map<std::int64_t, StepScore> scores = {{100, {4, 0.5}}, {200, {4, 0.7}}, {300, {4, 0.705}}};
  EXPECT_THAT(suggested_from(scores),
              suggests(200, "the first saved step with about the highest likeness (0.70)"));
  EXPECT_THAT(
      suggested_from(scores, {{0, 9}, {100, 1}, {200, 3}, {300, 2}}),
      suggests(300, "lowest validation loss of the saved steps", "The validation loss favours step 100."));
}

TEST(Suggestion, DistrustsALikenessThatHasNotRisen) {
  const std::map<std::int64_t, StepScore> scores = {{0, {4, 0.5}}, {100, {4, 0.4}}, {200, {4, 0.5}}};
  EXPECT_THAT(suggested_from(scores), suggests(200, "", "Likeness has not risen"));
  EXPECT_THAT(suggested_from(scores, {{0, 9}, {100, 1}, {200, 3}}),
              suggests(100, "loss, and likeness has not risen."));
}

TEST(Suggestion, NeedsSomethingToGoBy) {
  EXPECT_EQ(suggested_from({}).step, 0);
  EXPECT_EQ(suggested_from({{0, {4, 0.5}}, {100, {}}}).step, 0);
  EXPECT_EQ(suggested_from({}, {{0, 1}, {100, 2}}).step, 0) << "training has only made it worse";
  EXPECT_EQ(suggested_from({}, {{0, 3}, {100, 2}}, {100}).step, 0);
  EXPECT_THAT(suggested_from({}, {{0, 3}, {100, 2}}), suggests(100, "lowest validation loss"));
}

}  // namespace
}  // namespace halftune
