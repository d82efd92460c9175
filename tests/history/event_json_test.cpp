#include "run/event_json.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <set>

#include "tests/support/test_files.h"

namespace halftune {
namespace {

std::optional<Event> parsed_event(const std::string& line) {
  return event_from_json(nlohmann::ordered_json::parse(line));
}

// No field has its default, so one that is dropped shows.
TEST(EventJson, EveryKindOfEventComesBackWhole) {
  const ModuleState module{"unet", "fp16", "bf16", "fp32", "cuda:1", true, 5, 10};
  const std::vector<Event> events = {
      ProgressEvent{"encoding", 1, 2},
      StartedEvent{1,
                   2,
                   "cuda:1",
                   3,
                   true,
                   {module},
                   {"a", "b"},
                   "model",
                   "data",
                   "2.11.0",
                   4,
                   2,
                   "All fits.",
                   1L << 33},
      BlocksEvent{{module, module}},
      StepEvent{1, 0.1, 0.5, true, 2.5, 3.5, 1e-4, {true, 1, 2, 3, 1L << 40}, {{999, 0.3}, {0.5, 0.4}}},
      StepEvent{.step = 1, .seconds = 2, .tokens = 512},
      InspectionEvent{1, {0.1, 0.2}, {0.3, 0.4}, {1, 2, 3, 4}},
      PreviewEvent{1, "dog.png", "a \"naïve\"\ndog"},
      PreviewEvent{1, "dog.txt", "Who barks?", "", "A dog."},
      PreviewEvent{.path = "dog.png", .score = PreviewScore{0.5, "photos/1.jpg", 0.9, true}},
      SuggestionEvent{{1, "dog-1.safetensors", "It is best.", "Or so it seems."}},
      FinishedEvent{.suggestion = Suggestion{1, "dog-1.safetensors", "It is best.", "Or so it seems."}},
      CheckpointEvent{1, "dog.checkpoint", "dog.safetensors", true},
      ValidationEvent{2, 0.25, 1},
      ValidationEvent{2, 0.25, 1, 1.28},
      SourceLossesEvent{1, {{"dog.png", 3, 0.5, 1.5, true}}},
      RescueEvent{1, "unet.conv_in", {"unet.conv_in", "unet.conv_out"}},
      MemoryPlanEvent{1, "step 2", "Every block is recomputed."},
      PauseEvent{true},
      WarningEvent{"careful"},
      FinishedEvent{Outcome::failed, 1, "dog.safetensors", "no such file", true}};
  std::set<std::size_t> kinds;
  for (const Event& event : events) {
    const std::string line = event_json(event).dump();
    const Event back = parsed_event(line).value();
    EXPECT_EQ(back.index(), event.index());
    EXPECT_EQ(event_json(back).dump(), line);
    kinds.insert(event.index());
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Event>);
  EXPECT_TRUE(std::get<FinishedEvent>(parsed_event(event_json(events.back()).dump()).value()).bad_input);
}

TEST(EventJson, NullIsNoNumberOrNoText) {
  const std::string line = event_json(StepEvent{.loss = INFINITY}).dump();
  EXPECT_THAT(line, testing::HasSubstr(R"("loss":null)"));
  EXPECT_TRUE(std::isnan(std::get<StepEvent>(parsed_event(line).value()).loss));
  EXPECT_EQ(std::get<CheckpointEvent>(*parsed_event(R"({"event":"checkpoint","export":null})")).exported, "");
}

TEST(EventJson, WhatALaterReleaseAddsIsPassedOver) {
  EXPECT_FALSE(parsed_event(R"({"event":"eclipse"})"));
  EXPECT_EQ(std::get<StepEvent>(*parsed_event(R"({"event":"step","step":3,"mood":"good"})")).step, 3);
  EXPECT_EQ(std::get<FinishedEvent>(*parsed_event(R"({"event":"finished","status":"melted"})")).status,
            Outcome::failed);
}

TEST(EventJson, AStartThatAnEarlierReleaseStoredHasNoMemoryPlan) {
  const auto started = std::get<StartedEvent>(*parsed_event(R"({"event":"started","recompute":true})"));
  EXPECT_TRUE(started.recompute);
  EXPECT_EQ(started.memory_plan, "");
  EXPECT_EQ(started.forecast_bytes, 0);
}

TEST(EventJson, AValueOfTheWrongTypeThrows) {
  EXPECT_THROW(parsed_event("[]"), nlohmann::json::exception);
  EXPECT_THROW(parsed_event(R"({"event":"step","step":"one"})"), nlohmann::json::exception);
}

}  // namespace
}  // namespace halftune
