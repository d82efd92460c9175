#include "run/worker.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "run/event_json.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

FinishedEvent outcome_of(const Worker::Job& job) {
  Worker worker(job);
  while (true) {
    for (const Event& event : worker.channel().take_events(std::chrono::seconds(1))) {
      if (const auto* finished = std::get_if<FinishedEvent>(&event)) return *finished;
    }
  }
}

TEST(Worker, EveryEndingBecomesAFinishedEvent) {
  const FinishedEvent refused = outcome_of([](Channel& channel) -> FinishedEvent {
    channel.report(StepEvent{.step = 7});
    throw InputError("no images");
  });
  EXPECT_EQ(
      event_json(refused).dump(),
      R"({"event":"finished","status":"failed","step":7,"export":null,"error":"no images","bad_input":true})");
  EXPECT_TRUE(refused.bad_input);
  EXPECT_FALSE(outcome_of([](Channel&) -> FinishedEvent { throw RunError("no room"); }).bad_input);
  EXPECT_EQ(outcome_of([](Channel&) -> FinishedEvent { throw Interrupted(); }).status, Outcome::stopped);
}

TEST(Events, ANumberThatIsNotFiniteIsNull) {
  EXPECT_THAT(
      event_json(StepEvent{.step = 1, .loss = NAN, .scale = 65536, .skipped = true, .seconds = 0.25}).dump(),
      testing::StartsWith(
          R"({"event":"step","step":1,"loss":null,"scale":65536,"skipped":true,"seconds":0.25,)"));
}

}  // namespace
}  // namespace halftune
