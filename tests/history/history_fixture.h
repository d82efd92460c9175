#pragma once

#include <SQLiteCpp/SQLiteCpp.h>

#include <thread>

#include "history/recorder.h"
#include "tests/support/test_files.h"

namespace halftune {

inline StartedEvent started_after(std::int64_t step, const std::string& model = "model-1") {
  return {.step = step,
          .steps = 4,
          .device = "cpu",
          .model_fingerprint = model,
          .data_fingerprint = "data-1",
          .libtorch = "2.11.0"};
}

inline StepEvent step_of(std::int64_t step, double loss = 1) { return {.step = step, .loss = loss}; }

inline CheckpointEvent checkpoint_of(std::int64_t step) {
  return {step, concat("dog-", step, ".checkpoint")};
}

inline FinishedEvent stopped_at(std::int64_t step) { return {.status = Outcome::stopped, .step = step}; }

inline FinishedEvent completed_at(std::int64_t step) { return {.step = step, .exported = "dog.safetensors"}; }

inline auto fails_with(const std::string& words) {
  return testing::ThrowsMessage<RunError>(testing::HasSubstr(words));
}

// For what a recorder's thread does in its own time.
inline bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

// A project named "dog", and the place for a database.
class HistoryFixture : public testing::Test {
 protected:
  TrainRequest fresh(const std::vector<std::string>& overrides = {}) const {
    return {.project = load_project(project, overrides)};
  }

  TrainRequest resumed(const std::vector<std::string>& overrides = {}) const {
    return {.project = load_project(project, overrides), .resume = true};
  }

  // Returns the recorder's warnings.
  std::vector<std::string> try_to_record(const TrainRequest& request,
                                         const std::vector<Event>& events) const {
    Recorder recorder(request, medium, file);
    for (const Event& event : events) recorder.record(event);
    recorder.finish();
    return recorder.take_warnings();
  }

  // Without a FinishedEvent, it leaves what a killed process would.
  void record(const TrainRequest& request, const std::vector<Event>& events) const {
    EXPECT_THAT(try_to_record(request, events), testing::IsEmpty());
  }

  SQLite::Database other_program() const {
    return SQLite::Database(file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
  }

  Medium medium = Medium::images;
  ScratchFolder folder;
  fs::path file = folder / "history.sqlite";
  fs::path project = folder.write("project.toml", R"(
model.path = "model.safetensors"
output.name = "dog"
[[dataset]]
path = "photos"
)");
};

}  // namespace halftune
