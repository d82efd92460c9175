#include <nlohmann/json.hpp>

#include <cmath>

#include "history/history.h"
#include "history/queue.h"
#include "run/event_json.h"
#include "run/output_folder.h"
#include "tests/history/history_fixture.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

StartedEvent started_as(const std::string& identity, std::int64_t step) {
  StartedEvent event = started_after(step);
  event.run_id = identity;
  return event;
}

class Recording : public HistoryFixture {
 protected:
  std::vector<Event> replayed(std::int64_t id) const {
    std::vector<Event> events;
    History(file).replay(id, [&](const Event& event) { events.push_back(event); });
    return events;
  }

  void expect_replay(std::int64_t id, const std::vector<Event>& expected) const {
    const auto lines = [](const std::vector<Event>& events) {
      std::string text;
      for (const Event& event : events) text += event_json(event).dump() + "\n";
      return text;
    };
    EXPECT_EQ(lines(replayed(id)), lines(expected));
  }
};

TEST_F(Recording, KeepsLikenessAndTheNewestSuggestionThroughAResume) {
  const auto scored = [](std::int64_t step, const char* path, double likeness) {
    return PreviewEvent{.step = step, .path = path, .score = PreviewScore{likeness, "1.jpg", 0.9, false}};
  };
  const SuggestionEvent first{{1, "dog-1.safetensors", "Why.", "How far."}};
  record(fresh(),
         {started_after(0), scored(0, "0", 0.875), step_of(1), checkpoint_of(1), scored(1, "a", 0.25),
          scored(1, "b", 0.5), first, step_of(2), scored(2, "c", 0.75), SuggestionEvent{{2}}});
  EXPECT_EQ(History(file).run(1).likeness, 0.75);
  EXPECT_EQ(History(file).run(1).suggested_step, 2);

  FinishedEvent end = stopped_at(1);
  end.suggestion = first.suggestion;
  record(resumed(), {started_after(1), end});
  EXPECT_EQ(History(file).run(1).likeness, 0.375);
  EXPECT_EQ(History(file).run(1).suggested_step, 1);
  expect_replay(1, {started_after(0), scored(0, "0", 0.875), step_of(1), checkpoint_of(1),
                    scored(1, "a", 0.25), scored(1, "b", 0.5), first, end});
}

TEST_F(Recording, KeepsTheSettingsFingerprintsVersionsAndOutcome) {
  const TrainRequest request = fresh({"adapter.rank=8", "dataset.1.path=more"});
  record(request, {started_after(0), step_of(1, 3), step_of(2, NAN), step_of(3, INFINITY), step_of(4, 1),
                   completed_at(4)});
  const StoredRun run = History(file).run(1);
  EXPECT_EQ(run.name(), "dog");
  EXPECT_EQ(run.project.file, request.project.file);
  EXPECT_THAT(differing_settings({run, {.project = request.project}}), testing::IsEmpty());
  EXPECT_EQ(run.status, RunStatus::completed);
  EXPECT_EQ(std::pair(run.step, run.steps), std::pair(4L, 4L));
  EXPECT_EQ(run.loss, 2);
  EXPECT_EQ(run.exported, "dog.safetensors");
  EXPECT_EQ(run.model_fingerprint, "model-1");
  EXPECT_EQ(run.data_fingerprint, "data-1");
  EXPECT_EQ(run.versions.at("libtorch"), "2.11.0");
  EXPECT_THAT(run.versions.at("halftune"), testing::ContainsRegex("^[0-9]+\\.[0-9]+"));
  EXPECT_GT(run.started_at, 0);
  EXPECT_GE(run.updated_at, run.started_at);
}

TEST_F(Recording, ReplaysEverythingButProgressAndPauses) {
  const std::vector<Event> kept = {
      started_after(0),
      BlocksEvent{{{.module = "unet.mid_block", .storage = "fp16"}}},
      StepEvent{1, 0.1, 512, true, 2.5, NAN, 1e-4, {true, 1, 2, 3, 4}, {{999, 0.3}}},
      InspectionEvent{1, {1, 2}, {3, 4}, {5, 6, 7, 8}},
      WarningEvent{"careful"},
      step_of(2),
      checkpoint_of(2),
      PreviewEvent{2, "dog.png", "a dog"},
      FinishedEvent{Outcome::failed, 2, "", "no such file", true, 2, "dog-2.safetensors"}};
  std::vector<Event> all = kept;
  all.insert(all.begin() + 3, {ProgressEvent{"drawing", 1, 2}, PauseEvent{true}});
  record(fresh(), all);
  expect_replay(1, kept);
}

TEST_F(Recording, AStoppedAndResumedRunReadsAsOne) {
  const WarningEvent warning{"an image is small"};
  record(fresh(), {warning, started_after(0), step_of(1), step_of(2), checkpoint_of(2), stopped_at(2)});
  EXPECT_EQ(History(file).run(1).status, RunStatus::stopped);
  record(resumed({"checkpoint.every=7"}),
         {warning, started_after(2), step_of(3), step_of(4), completed_at(4)});

  ASSERT_EQ(History(file).runs().size(), 1);
  EXPECT_EQ(History(file).run(1).project.settings.checkpoint.every, 7);
  expect_replay(1, {started_after(0), warning, step_of(1), step_of(2), checkpoint_of(2), step_of(3),
                    step_of(4), completed_at(4)});
}

TEST_F(Recording, AResumeForgetsWhatCameAfterItsCheckpointExceptWarnings) {
  const WarningEvent warning{"Step 3 was not saved."};
  record(fresh(), {started_after(0), step_of(1), checkpoint_of(1), step_of(2, 9), step_of(3, 9), warning,
                   PreviewEvent{3, "lost.png"}});
  record(resumed(), {started_after(1), step_of(2), stopped_at(2)});
  expect_replay(1, {started_after(0), step_of(1), checkpoint_of(1), warning, step_of(2), stopped_at(2)});
  EXPECT_EQ(History(file).run(1).loss, 1);
}

TEST_F(Recording, ARefusedResumeLeavesTheRunAsItWas) {
  const std::vector<Event> events = {started_after(0), step_of(1), checkpoint_of(1), stopped_at(1)};
  record(fresh(), events);
  record(resumed({"adapter.rank=8"}),
         {FinishedEvent{.status = Outcome::failed, .error = "the rank changed"}});
  ASSERT_EQ(History(file).runs().size(), 1);
  EXPECT_EQ(History(file).run(1).project.settings.adapter.rank, 16);
  expect_replay(1, events);
}

TEST_F(Recording, ARefusedRunLeavesNoRecordAndTakesNoNumber) {
  for (const TrainRequest& request : {fresh(), resumed()}) {
    Recorder recorder(request, medium, file);
    recorder.record(WarningEvent{"an image is small"});
    ASSERT_TRUE(eventually([&] { return !History(file).runs().empty(); }));
    recorder.record(FinishedEvent{.status = Outcome::failed, .error = "no images", .bad_input = true});
    recorder.finish();
    EXPECT_THAT(History(file).runs(), testing::IsEmpty());
  }
  const std::vector<Event> events = {started_after(0), step_of(1), completed_at(1)};
  record(fresh(), events);
  expect_replay(1, events);
}

TEST_F(Recording, ACopyOfARunLeavesTheRecordOfTheOriginalAlone) {
  const std::vector<Event> events = {started_as("one", 0), step_of(1), checkpoint_of(1), step_of(2, 5),
                                     completed_at(2)};
  record(fresh(), events);
  write_atomically(OutputFolder{folder / "output", "dog"}.checkpoint(1), "");
  fs::copy(folder / "output", folder / "copy", fs::copy_options::recursive);
  record(resumed({"output.dir=copy"}), {started_as("one", 1), step_of(2), checkpoint_of(2), stopped_at(2)});
  record(resumed({"output.dir=copy"}), {started_as("one", 2), step_of(3), stopped_at(3)});
  EXPECT_EQ(History(file).runs().size(), 2);
  expect_replay(1, events);
}

TEST_F(Recording, ARunThatIsMovedOntoAnothersPlaceKeepsItsOwnRecord) {
  record(fresh({"output.dir=old"}), {started_as("one", 0), step_of(1), checkpoint_of(1), stopped_at(1)});
  const std::vector<Event> events = {started_as("two", 0), step_of(1), checkpoint_of(1), stopped_at(1)};
  record(fresh(), events);
  record(resumed(), {started_as("one", 1), step_of(2), completed_at(2)});
  EXPECT_EQ(History(file).run(1).status, RunStatus::completed);
  expect_replay(2, events);
}

TEST_F(Recording, ARecordFollowsAProjectThatIsMovedInMidRun) {
  const auto saved_in = [&](const char* place, std::int64_t step) {
    return CheckpointEvent{step, OutputFolder{folder / place / "output", "dog"}.checkpoint(step)};
  };
  write_atomically(folder / "before/project.toml", read_file(project));
  const TrainRequest request{.project = load_project(folder / "before")};
  const std::int64_t waiting = Queue(file).add(folder / "before", {}, {}).front().id;
  fs::rename(folder / "before", folder / "after");
  write_atomically(saved_in("after", 2).path, "");
  record(request, {started_as("one", 0), step_of(1), saved_in("before", 1), step_of(2), saved_in("after", 2),
                   stopped_at(2)});

  const Project followed = History(file).resume_request(1).project;
  EXPECT_EQ(followed.file, folder / "after/project.toml");
  EXPECT_THAT(differing_settings({{.project = followed}, {.project = load_project(folder / "after")}}),
              testing::IsEmpty());
  EXPECT_EQ(std::get<CheckpointEvent>(replayed(1)[2]).path, saved_in("after", 1).path);
  EXPECT_EQ(Queue(file).request(waiting).project.settings.output.dir, folder / "after/output");
}

TEST_F(Recording, ARecordWithoutAnIdentityIsKnownByItsPlace) {
  record(fresh(), {started_after(0), step_of(1), checkpoint_of(1), stopped_at(1)});
  record(resumed(), {started_as("never saved", 1), step_of(2)});
  StartedEvent elsewhere = started_as("one", 1);
  elsewhere.earlier_folder = folder / "output";
  write_atomically(OutputFolder{folder / "elsewhere", "dog"}.checkpoint(1), "");
  record(resumed({"output.dir=elsewhere"}), {elsewhere, step_of(2), checkpoint_of(2), stopped_at(2)});
  fs::remove_all(folder / "elsewhere");
  write_atomically(OutputFolder{folder / "moved", "dog"}.checkpoint(2), "");
  record(resumed({"output.dir=moved"}), {started_as("one", 2), step_of(3), completed_at(3)});
  EXPECT_EQ(History(file).runs().size(), 1);
}

TEST_F(Recording, ARunThatFailedBeforeTrainingIsKeptAndCanBeResumed) {
  const FinishedEvent failure{.status = Outcome::failed, .error = "no model"};
  record(fresh(), {failure});
  EXPECT_EQ(History(file).run(1).error, "no model");
  expect_replay(1, {StartedEvent{}, failure});

  record(History(file).resume_request(1), {started_after(0), step_of(1), completed_at(1)});
  ASSERT_EQ(History(file).runs().size(), 1);
  EXPECT_EQ(History(file).run(1).status, RunStatus::completed);
  EXPECT_EQ(History(file).run(1).error, "");
}

TEST_F(Recording, ARecordOutlivesItsDeletedFiles) {
  const std::vector<Event> events = {started_after(0), step_of(1, 5), checkpoint_of(1), stopped_at(1)};
  record(fresh(), events);
  record(resumed(), {started_after(0), step_of(1), stopped_at(1)});
  EXPECT_EQ(History(file).runs().size(), 2);
  expect_replay(1, events);
  EXPECT_THAT([&] { History(file).resume_request(1); }, refuses_with("belong to run 2"));
}

TEST_F(Recording, AResumeOnAnotherModelIsAnotherRun) {
  record(fresh(), {started_after(0), step_of(1)});
  record(resumed(), {started_after(0, "model-2"), step_of(1)});
  EXPECT_EQ(History(file).run(1).model_fingerprint, "model-1");
  EXPECT_EQ(History(file).run(2).model_fingerprint, "model-2");
}

TEST_F(Recording, AnOutputFolderIsTheSameThroughALink) {
  fs::create_directory(folder / "output");
  fs::create_directory_symlink(folder / "output", folder / "link");
  record(fresh(), {started_after(0), step_of(1), checkpoint_of(1), stopped_at(1)});
  record(resumed({"output.dir=link"}), {started_after(1), step_of(2), completed_at(2)});
  EXPECT_EQ(History(file).runs().size(), 1);
}

TEST_F(Recording, ARunIsInterruptedOnceItsRecorderIsGone) {
  const History history(file);
  {
    Recorder recorder(fresh(), medium, file);
    for (const Event& event : std::vector<Event>{started_after(0), step_of(1)}) recorder.record(event);
    ASSERT_TRUE(eventually([&] { return !history.runs().empty() && history.run(1).step == 1; }));
    EXPECT_EQ(history.run(1).status, RunStatus::running);
    EXPECT_THAT([&] { history.resume_request(1); }, refuses_with("still running"));
  }
  EXPECT_EQ(history.run(1).status, RunStatus::interrupted);
  EXPECT_TRUE(history.resume_request(1).resume);
  expect_replay(1, {started_after(0), step_of(1)});
}

TEST_F(Recording, PathsThatAreNotUtf8Survive) {
  const std::string latin1 = "caf\xe9";
  TrainRequest request = fresh();
  request.project.settings.output.dir = folder / latin1;
  record(request, {started_after(0), PreviewEvent{0, latin1}});
  EXPECT_EQ(History(file).run(1).project.settings.output.dir, folder / latin1);
  EXPECT_EQ(std::get<PreviewEvent>(replayed(1).back()).path, latin1);
}

TEST_F(Recording, SeveralRunsCanBeginInANewDatabaseAtOnce) {
  {
    std::vector<std::jthread> threads;
    for (const char* name : {"output.name=a", "output.name=b", "output.name=c"}) {
      threads.emplace_back([&, name] {
        Recorder recorder(fresh({name}), medium, file);
        recorder.record(completed_at(0));
      });
    }
  }
  EXPECT_THAT(History(file).runs("completed"), testing::SizeIs(3));
}

TEST_F(Recording, CatchesUpOnceALockIsReleased) {
  const History history(file);
  SQLite::Database other = other_program();
  other.exec("BEGIN IMMEDIATE");
  Recorder recorder(fresh(), medium, file);
  const std::vector<Event> events = {started_after(0), step_of(1), completed_at(1)};
  for (const Event& event : events) recorder.record(event);
  std::vector<std::string> warnings;
  ASSERT_TRUE(eventually([&] { return !(warnings = recorder.take_warnings()).empty(); }));
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("Training goes on"), HasSubstr("locked"))));

  other.exec("ROLLBACK");
  recorder.finish();
  EXPECT_THAT(recorder.take_warnings(), testing::IsEmpty());
  expect_replay(1, events);
  EXPECT_TRUE(fs::is_empty(file.string() + "-backlog"));
}

TEST_F(Recording, ALockThatOutlastsARunAndItsResumeLosesNothing) {
  const StepEvent skipped{2, NAN, 512, true, 2.5, INFINITY, 1e-4, {true, 1, 2, 3, 4}, {{999, 0.3}}};
  const PreviewEvent preview{2, "caf\xe9.png", "a dog"};
  Recorder first(fresh(), medium, file);
  for (const Event& event : std::vector<Event>{started_as("one", 0), step_of(1)}) first.record(event);
  ASSERT_TRUE(eventually([&] { return !History(file).runs().empty() && History(file).run(1).step == 1; }));
  SQLite::Database other = other_program();
  other.exec("BEGIN IMMEDIATE");
  for (const Event& event : std::vector<Event>{skipped, checkpoint_of(2), preview, stopped_at(2)})
    first.record(event);
  first.finish();
  try_to_record(resumed(), {started_as("one", 2), step_of(3), completed_at(3)});
  other.exec("ROLLBACK");

  // As after a kill between writing the backlogs and deleting them.
  const fs::path backlogs = file.string() + "-backlog";
  fs::copy(backlogs, folder / "kept");
  EXPECT_EQ(History(file).run(1).status, RunStatus::completed);
  fs::copy(folder / "kept", backlogs);
  ASSERT_EQ(History(file).runs().size(), 1);
  EXPECT_TRUE(fs::is_empty(backlogs));
  std::vector<Event> events = replayed(1);
  ASSERT_EQ(events.size(), 7);
  EXPECT_EQ(event_json(events[2]).dump(), event_json(skipped).dump());
  EXPECT_EQ(std::get<PreviewEvent>(events[4]).path, preview.path);
  EXPECT_EQ(std::get<StepEvent>(events[5]).step, 3);
}

}  // namespace
}  // namespace halftune
