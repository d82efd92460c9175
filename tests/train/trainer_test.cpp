#include "train/trainer.h"

#include "run/worker.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

// Pulls three numbers towards one.
struct ToyTask : Task {
  void prepare(Channel& /*channel*/) override {}
  void reload(const PrecisionPlan& /*precision*/) override {}
  Trainables trainables() const override { return Trainables({{"toy.values", values}}); }
  NamedTensors frozen_tensors() const override { return {}; }
  std::int64_t part_count(std::int64_t /*step*/) const override { return 1; }
  PartLoss loss(const PartRequest& request, const PartInputs& /*inputs*/) override {
    return {(values - 1).square().sum() * (poisoned(request.step) ? NAN : 1)};
  }
  void preview(const NamedTensors& /*values*/, std::int64_t step, RunFolder& /*folder*/,
               Channel& channel) const override {
    TORCH_CHECK_WITH(OutOfMemoryError, preview_fits, "no room");
    channel.report(PreviewEvent{step});
  }
  void export_to(const NamedTensors& /*values*/, const fs::path& path, std::int64_t /*step*/) const override {
    if (path.filename() == no_room_for.load()) throw DiskFull("no room");
    write_atomically(path, "toy");
  }

  at::Tensor values = at::zeros({3}).set_requires_grad(true);
  std::function<bool(std::int64_t)> poisoned = [](std::int64_t) { return false; };
  bool preview_fits = true;
  std::atomic<const char*> no_room_for = "";
};

class Training : public testing::Test {
 protected:
  void start(std::int64_t steps) {
    options.steps = steps;
    worker.emplace([this](Channel& channel) { return Trainer(task, options, channel).run(); });
  }

  // Skips events up to the next one of that kind.
  template <typename Kind>
  Kind next() {
    while (true) {
      for (; read < events.size(); ++read) {
        if (std::holds_alternative<Kind>(events[read])) return std::get<Kind>(events[read++]);
        if (std::holds_alternative<FinishedEvent>(events[read])) throw RunError("the run ended first");
      }
      std::ranges::move(worker->channel().take_events(std::chrono::seconds(1)), std::back_inserter(events));
    }
  }

  ScratchFolder folder;
  ToyTask task;
  TrainerOptions options{
      .step = {.schedule = {.peak = 0.01}, .scaler = {.enabled = true, .growth_interval = 2}},
      .plan = {.precision = PrecisionPlan::uniform({"toy"}, Precision::fp32, "")},
      .saving = {.output = {folder.path(), "toy"}}};
  std::vector<Event> events;
  std::size_t read = 0;
  std::optional<Worker> worker;
};

TEST_F(Training, TheScaleFollowsGradScaler) {
  task.poisoned = [](std::int64_t step) { return step == 4; };
  start(6);
  for (const double scale : {65536, 131072, 131072, 65536, 65536, 131072}) {
    const auto event = next<StepEvent>();
    EXPECT_EQ(event.scale, scale);
    EXPECT_EQ(event.skipped, event.step == 4);
  }
  EXPECT_EQ(next<FinishedEvent>().status, Outcome::completed);
  EXPECT_TRUE(task.values.gt(0).all().item<bool>());
}

TEST_F(Training, ALossThatStaysNanEndsTheRunWithoutAnExport) {
  task.poisoned = [](std::int64_t step) { return step > 2; };
  start(1000);
  const auto finished = next<FinishedEvent>();
  EXPECT_EQ(finished.status, Outcome::failed);
  EXPECT_EQ(finished.step, 22);
  EXPECT_FALSE(fs::exists(options.saving.output.final_export()));
}

TEST_F(Training, ARunThatEndsOnNanIsNoSuccess) {
  task.poisoned = [](std::int64_t step) { return step > 2; };
  start(5);
  EXPECT_THAT(next<FinishedEvent>().error, testing::HasSubstr("since step 3"));
  EXPECT_FALSE(fs::exists(options.saving.output.final_export()));
}

TEST_F(Training, APausedRunSavesAndPreviewsButTakesNoStep) {
  start(INT64_MAX);
  next<StepEvent>();
  worker->channel().send(Command::pause);
  EXPECT_TRUE(next<PauseEvent>().paused);
  const std::int64_t paused_at = worker->channel().last_step();
  worker->channel().send(Command::save);
  EXPECT_EQ(next<CheckpointEvent>().step, paused_at);
  worker->channel().send(Command::preview);
  EXPECT_EQ(next<PreviewEvent>().step, paused_at);
  worker->channel().send(Command::resume);
  EXPECT_EQ(next<StepEvent>().step, paused_at + 1);

  worker->channel().send(Command::pause);
  next<PauseEvent>();
  worker->channel().send(Command::stop);
  const auto finished = next<FinishedEvent>();
  EXPECT_EQ(finished.status, Outcome::stopped);
  EXPECT_EQ(read_checkpoint(options.saving.output.checkpoint(finished.step)).progress.step, finished.step);
}

TEST_F(Training, AnExportWaitsForRoom) {
  task.no_room_for = "toy-2.safetensors";
  start(2);
  EXPECT_THAT(next<PauseEvent>().problem, testing::HasSubstr("Step 2 could not be exported"));
  task.no_room_for = "toy.safetensors";
  worker->channel().send(Command::save);
  EXPECT_TRUE(fs::exists(next<CheckpointEvent>().exported));
  EXPECT_TRUE(next<PauseEvent>().paused);
  task.no_room_for = "";
  worker->channel().send(Command::resume);
  EXPECT_EQ(next<FinishedEvent>().exported, folder / "toy.safetensors");
}

TEST_F(Training, ARunThatWasAskedToPauseStaysPausedOnceItCanSave) {
  const fs::path obstacle = folder.write("checkpoints", "");
  start(INT64_MAX);
  next<StepEvent>();
  worker->channel().send(Command::pause);
  worker->channel().send(Command::save);
  next<PauseEvent>();
  EXPECT_THAT(next<PauseEvent>().problem, testing::HasSubstr("Not a directory"));
  fs::remove(obstacle);
  const auto mended = next<PauseEvent>();
  EXPECT_TRUE(mended.paused && mended.problem.empty());
  const std::int64_t saved = next<CheckpointEvent>().step;
  worker->channel().send(Command::stop);
  EXPECT_EQ(next<FinishedEvent>().step, saved);
}

TEST_F(Training, APreviewThatRunsOutOfMemoryIsOnlyAWarning) {
  task.preview_fits = false;
  options.preview_every = 1;
  start(2);
  EXPECT_THAT(next<WarningEvent>().message, testing::HasSubstr("Out of GPU memory"));
  EXPECT_EQ(next<FinishedEvent>().status, Outcome::completed);
}

TEST(Trainables, AreNeverEmptyHalfOrFrozen) {
  EXPECT_THAT([] { Trainables(NamedTensors{}); }, refuses_with("nothing to train"));
  EXPECT_THROW(Trainables({{"half", at::zeros({1}, at::kHalf).set_requires_grad(true)}}), RunError);
  EXPECT_THROW(Trainables({{"frozen", at::zeros({1})}}), RunError);
}

TEST(Trainables, RestoringHalfPrecisionValuesKeepsThemFp32) {
  const ToyTask task;
  const NamedTensors stored = {{"toy.values", at::full({3}, 2, at::kHalf)}};
  copy_values(stored_view_of(stored), task.trainables().tensors());
  EXPECT_TRUE(task.values.equal(at::full({3}, 2, at::kFloat)));
  EXPECT_TRUE(task.values.requires_grad());
}

}  // namespace
}  // namespace halftune
