#include "tests/train/hungry_run.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

void expect_as_if_nothing_happened(HungryRun& run) {
  HungryRun untroubled;
  untroubled.train();
  EXPECT_EQ(run.train().status, Outcome::completed);
  EXPECT_THAT(run.task.faults, testing::IsEmpty());
  EXPECT_EQ(run.state(4), untroubled.state(4));
  EXPECT_EQ(run.figures(), untroubled.figures());
}

TEST(Recovery, AStepIsTakenAgainFromWhereverItRanOut) {
  for (const char* place : {"inputs 1.0", "forward 3.0", "backward 3.0", "forward 3.1", "backward 4.1"}) {
    SCOPED_TRACE(place);
    HungryRun run({place});
    expect_as_if_nothing_happened(run);
    EXPECT_THAT(
        run.changes(),
        ElementsAre(testing::EndsWith("From now on, every block is recomputed (gradient checkpointing).")));
    EXPECT_EQ(run.task.memory.recomputed, BlockSet::all());
  }
}

TEST(Recovery, EachLibrarysWayToSayItIsKnownFromInsideARecomputedBlock) {
  std::vector<std::function<void()>> ways = {run_out, [] { throw std::bad_alloc(); }};
  for (const char* message : {"CUDA error: out of memory", "CUDA driver error: out of memory",
                              "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
                              "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
                              "GET was unable to find an engine to execute this computation",
                              "DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"}) {
    ways.emplace_back([message] { TORCH_CHECK(false, message); });
  }
  for (const auto& way : ways) {
    HungryRun run({"backward 2.1", "recomputing 3.1"});
    run.task.fail = way;
    expect_as_if_nothing_happened(run);
    EXPECT_THAT(
        run.changes(),
        ElementsAre(
            "Out of memory in step 2. From now on, every block is recomputed (gradient checkpointing).",
            "Out of memory in step 3. From now on, 1 block is kept in the computer's memory."));
    EXPECT_EQ(run.checkpoint(4).run, nlohmann::json::array({2, 1, 64}));
  }
}

TEST(Recovery, AFaultOfCudnnIsNamedOnceNoPlanHasHelped) {
  HungryRun run({"forward 2.0", "forward 2.0"});
  run.options.recovery = {};
  run.task.fail = [] { TORCH_CHECK(false, "GET was unable to find an engine to execute this computation"); };
  EXPECT_THAT([&] { run.train(); }, ThrowsMessage<RunError>(HasSubstr("cuDNN is unable to find an engine")));
}

TEST(Recovery, OtherErrorsAreNotTakenForAShortage) {
  HungryRun run({"backward 2.0"});
  run.task.fail = [] { TORCH_CHECK(false, "CUDA error: an illegal memory access was encountered"); };
  EXPECT_THROW(run.train(), c10::Error);
  EXPECT_THAT(run.changes(), testing::IsEmpty());
  EXPECT_FALSE(shortage_in(InputError("error: out of memory.png: cannot be read")));
}

TEST(Recovery, TheNextTryFindsTheGraphAndTheGradientsGone) {
  HungryRun run({"backward 3.1"});
  std::vector<std::int64_t> live;
  run.task.on_place = [&](const std::string& place) {
    if (place == "inputs 3.0") live.push_back(live_host_tensor_bytes());
  };
  run.train();
  ASSERT_EQ(live.size(), 2);
  EXPECT_EQ(live[1], live[0]);
}

TEST(Recovery, APlanThatCannotBeLoadedGivesWayToTheNext) {
  HungryRun run({"forward 2.0", "forward 2.0", "offload"});
  expect_as_if_nothing_happened(run);
  EXPECT_EQ(run.task.memory.offloaded.paths().size(), 2);
}

TEST(Recovery, TheLastTryGoesWithoutInspection) {
  HungryRun run({"forward 3.0"});
  run.options.recovery = {};
  EXPECT_EQ(run.train().status, Outcome::completed);
  EXPECT_EQ(run.all<InspectionEvent>().size(), 2);
  EXPECT_THAT(run.warnings(), HasSubstr("no longer inspected"));
}

TEST(Recovery, WithNoPlanLeftTheLastGoodStepIsSavedAndTheRemediesAreNamed) {
  HungryRun run;
  for (int count = 0; count < 5; ++count) run.task.faults.insert("backward 3.1");
  EXPECT_THAT([&] { run.train(); },
              ThrowsMessage<RunError>(
                  testing::StrEq("Out of GPU memory. These settings leave no thriftier plan for step 3. "
                                 "Buy more. Step 2 is saved, and --resume continues from it.")));
  HungryRun untroubled;
  untroubled.options.stop_after = 2;
  untroubled.train();
  EXPECT_EQ(run.state(2), untroubled.state(2));
}

TEST(Recovery, WorkWithNoGraphGoesStraightToOffloading) {
  for (const char* place : {"validation", "trial"}) {
    HungryRun run({place});
    expect_as_if_nothing_happened(run);
    EXPECT_THAT(run.changes(), ElementsAre(HasSubstr("1 block is kept in the computer's memory")));
    EXPECT_EQ(run.all<ValidationEvent>().size(), 2);
  }
}

TEST(Recovery, WhatIsNotTrainingIsSkippedIfItCannotFit) {
  HungryRun run({"validation", "validation", "preview 0", "export 2", "trial", "trial"});
  run.options.recovery = {};
  run.options.preview_every = run.options.checkpoint_every = 2;
  EXPECT_EQ(run.train().status, Outcome::completed);
  EXPECT_THAT(run.task.faults, testing::IsEmpty());
  EXPECT_THAT(run.warnings(), testing::AllOf(HasSubstr("validation of step 0 was skipped. Out of GPU memory"),
                                             HasSubstr("preview of step 0 was skipped. Out of GPU memory"),
                                             HasSubstr("without having been tried out")));
  EXPECT_TRUE(fs::exists(run.options.saving.output.final_export()));
}

TEST(Recovery, APreviewNeverBorrowsAModelThatFailedToLoad) {
  HungryRun run({"validation", "offload", "offload", "reload"});
  run.options.preview_every = 2;
  expect_as_if_nothing_happened(run);
}

TEST(Recovery, TheWayThatAPreviewFittedIsReportedOnceAndStored) {
  HungryRun run({"forward 4.0"});
  run.options.preview_every = 1;
  run.task.on_place = [&](const std::string& place) {
    if (place == "preview 1") run.task.drawn.tile_side = 32;
  };
  run.train();
  EXPECT_THAT(run.changes(),
              ElementsAre(HasSubstr("preview of step 1. From now on, previews are decoded in tiles of 32"),
                          testing::EndsWith(
                              "step 4. From now on, every block is recomputed (gradient checkpointing).")));
  EXPECT_EQ(run.checkpoint(4).run, nlohmann::json::array({3, 0, 32}));
}

TEST(Recovery, ASearchForAnOverflowIsMadeAgain) {
  HungryRun run({"backward rescue"});
  HungryRun untroubled;
  for (HungryRun* each : {&run, &untroubled}) {
    each->task.poisoned_step = 2;
    each->options.step.scaler.scale = 1;
    EXPECT_EQ(each->train().status, Outcome::completed);
  }
  EXPECT_THAT(run.changes(), ElementsAre(HasSubstr("in looking for the overflow")));
  EXPECT_EQ(run.state(4), untroubled.state(4));
}

TEST(Recovery, AModelIsLoadedUnderThriftierPlansUntilItFits) {
  HungryRun run;
  std::size_t blocks_too_many = 2;
  const auto prepare = [&] {
    const TaskMaker make = [&](const RunPlan& plan) {
      auto task = std::make_unique<HungryTask>();
      if (plan.memory.offloaded.paths().size() < blocks_too_many) task->faults = {"prepare"};
      return task;
    };
    return prepared_task(make, 0, run.options.plan, run.options.recovery, ProcessGroup::alone(), run.channel);
  };
  EXPECT_NE(prepare(), nullptr);
  EXPECT_THAT(run.options.plan.memory.offloaded.paths(), ElementsAre("toy.0", "toy.1"));
  EXPECT_EQ(run.all<WarningEvent>().size(), 2);
  blocks_too_many = 3;
  EXPECT_THAT(prepare, ThrowsMessage<OutOfMemory>(HasSubstr("for loading the model. Buy more.")));
}

TEST(Recovery, AGroupGoesOnTogetherWhicheverProcessRunsOut) {
  std::array<HungryRun, 2> untroubled{HungryRun(), HungryRun()};
  train_together(untroubled[0], untroubled[1]);
  HungryRun first({"backward 1.0"});
  HungryRun second({"recomputing 3.1", "offload"});
  train_together(first, second);
  EXPECT_EQ(first.changes().size(), 3);
  EXPECT_EQ(second.task.memory, first.task.memory);
  EXPECT_EQ(first.state(4), untroubled[0].state(4));
  EXPECT_EQ(first.figures(), untroubled[0].figures());
}

TEST(Recovery, AGroupWithNoPlanLeftSavesTheStateOfAll) {
  std::array<HungryRun, 2> untroubled{HungryRun(), HungryRun()};
  untroubled[0].options.stop_after = 2;
  train_together(untroubled[0], untroubled[1]);
  HungryRun first;
  HungryRun second;
  for (int count = 0; count < 5; ++count) second.task.faults.insert("forward 3.1");
  EXPECT_THAT([&] { train_together(first, second); }, ThrowsMessage<RunError>(HasSubstr("Step 2 is saved")));
  EXPECT_EQ(first.state(2), untroubled[0].state(2));
}

}  // namespace
}  // namespace halftune
