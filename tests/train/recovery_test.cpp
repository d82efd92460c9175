#include "train/recovery.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/GradMode.h>

#include <thread>

#include "nn/block.h"
#include "device/device.h"
#include "tests/support/tensors.h"
#include "tests/support/thread_group.h"
#include "train/trainer.h"

namespace halftune {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

void run_out() { TORCH_CHECK_WITH(OutOfMemoryError, false, "no room"); }

// Three layers in a row, each a block. It names each place that it comes to, and fails at those in `faults`.
struct HungryTask : Task {
  HungryTask() {
    for (int index = 0; index < 3; ++index) {
      weights[concat("toy.", index, ".weight")] =
          (at::arange(6400, at::kFloat).view({80, 80}).mul(index + 1).sin() / 9).set_requires_grad(true);
    }
  }
  void come_to(const std::string& place) const {
    on_place(place);
    if (const auto fault = faults.find(place); fault != faults.end()) {
      faults.erase(fault);
      fail();
    }
  }
  void load(const std::string& place) {
    loaded = false;
    come_to(place);
    loaded = true;
  }

  void prepare(Channel& /*channel*/) override { load("prepare"); }
  void reload(const PrecisionPlan& /*precision*/) override { load("reload"); }
  void use_memory_plan(const MemoryPlan& plan) override {
    if (std::exchange(memory, plan).offloaded != plan.offloaded) load("offload");
  }
  Trainables trainables() const override { return Trainables(weights); }
  NamedTensors frozen_tensors() const override { return {}; }
  std::int64_t part_count(std::int64_t /*step*/) const override { return 2; }
  PartLoss loss(const PartRequest& request, Channel& /*channel*/) override {
    EXPECT_TRUE(loaded);
    const std::string part = request.watch != nullptr ? "rescue" : concat(request.step, ".", request.part);
    come_to("inputs " + part);
    const at::Tensor input =
        at::arange(80, at::kFloat).add(2 * request.step + request.part).cos().unsqueeze(0);
    // Its node still waits when the backward pass fails in the layers, and holds this much.
    const at::Tensor aside = (weights.begin()->second * at::zeros({80, 80})).sum();
    at::Tensor hidden = input;
    for (const auto& [name, weight] : weights) {
      const bool again = memory.recomputed.contains(name);
      const auto block = [this, again, part, matrix = weight](at::TensorList inputs) {
        if (again && c10::GradMode::is_enabled()) come_to("recomputing " + part);
        return Tensors{inputs[0].mm(matrix).tanh()};
      };
      hidden = run_block({name}, block, {hidden}, {.recompute = memory.recomputed}).front();
    }
    come_to("forward " + part);
    hidden.register_hook([this, part](const at::Tensor& /*gradient*/) { come_to("backward " + part); });
    const at::Tensor error = (hidden - input).square().mean() * (request.step == poisoned_step ? NAN : 1);
    return {error + aside, {{concat("image ", request.part), 1}}, error.detach().view(1)};
  }
  std::optional<Validation> validate(const NamedTensors& values, Channel& /*channel*/) override {
    EXPECT_TRUE(loaded);
    come_to("validation");
    return Validation{values.begin()->second.sum().item<double>()};
  }
  void verify_result(const NamedTensors& /*values*/, Channel& /*channel*/) override { come_to("trial"); }
  void preview(const NamedTensors& /*values*/, std::int64_t step, RunFolder& /*folder*/,
               Channel& /*channel*/) const override {
    EXPECT_TRUE(loaded);
    come_to(concat("preview ", step));
  }
  std::optional<PreviewPlan> preview_plan() const override { return drawn; }
  void export_to(const NamedTensors& /*values*/, const fs::path& path, std::int64_t step) const override {
    come_to(concat("export ", step));
    write_atomically(path, "toy");
  }

  NamedTensors weights;
  MemoryPlan memory;
  PreviewPlan drawn;
  bool loaded = true;
  std::int64_t poisoned_step = 0;
  mutable std::multiset<std::string> faults;
  std::function<void()> fail = run_out;
  std::function<void(const std::string&)> on_place = [](const std::string& /*place*/) {};
};

// Recomputes, and then offloads one block after another.
std::optional<MemoryPlan> next_toy_plan(const RunPlan& plan) {
  if (plan.memory.recomputed.empty()) return MemoryPlan{BlockSet::all()};
  std::vector<std::string> offloaded = plan.memory.offloaded.paths();
  if (offloaded.size() == 2) return std::nullopt;
  offloaded.push_back(concat("toy.", offloaded.size()));
  return MemoryPlan{BlockSet::all(), BlockSet(offloaded)};
}

struct HungryRun {
  explicit HungryRun(std::multiset<std::string> faults = {}) {
    task.faults = std::move(faults);
    // Threads would only wait for each other, through some hundreds of tiny runs.
    use_threads(1);
  }
  ~HungryRun() { use_threads(0); }

  FinishedEvent train(ProcessGroup& group = ProcessGroup::alone()) {
    return Trainer(task, options, channel, group).run();
  }

  template <typename Kind>
  std::vector<Kind> all() {
    std::ranges::move(channel.take_events(), std::back_inserter(events));
    std::vector<Kind> found;
    for (const Event& event : events) {
      if (const auto* one = std::get_if<Kind>(&event)) found.push_back(*one);
    }
    return found;
  }
  std::vector<std::string> changes() {
    std::vector<std::string> words;
    for (const MemoryPlanEvent& event : all<MemoryPlanEvent>()) words.push_back(event.in_words());
    return words;
  }
  std::string warnings() {
    std::string words;
    for (const WarningEvent& event : all<WarningEvent>()) words += event.message;
    return words;
  }
  Checkpoint checkpoint(std::int64_t step) const {
    return read_checkpoint(options.saving.output.checkpoint(step));
  }
  // The bits of all that a resume would go on from.
  std::string state(std::int64_t step) const {
    const Checkpoint stored = checkpoint(step);
    return concat(fingerprint(stored.trainables), fingerprint(stored.optimizer), fingerprint(stored.ema), " ",
                  stored.progress.updates, " ", stored.progress.averaged_updates, " ",
                  stored.progress.scaler.scale);
  }
  // All that the run has said of its steps and its images.
  std::vector<double> figures() {
    std::vector<double> numbers;
    for (const StepEvent& event : all<StepEvent>())
      numbers.insert(numbers.end(), {event.loss, event.gradient_norm, event.scale});
    for (const InspectionEvent& event : all<InspectionEvent>())
      std::ranges::copy(event.update, std::back_inserter(numbers));
    for (const SourceLossesEvent& event : all<SourceLossesEvent>()) {
      for (const SourceLoss& source : event.sources)
        numbers.insert(numbers.end(), {source.loss, static_cast<double>(source.looks)});
    }
    return numbers;
  }

  ScratchFolder folder;
  HungryTask task;
  Channel channel;
  std::vector<Event> events;
  TrainerOptions options{
      .steps = 4,
      .step = {.schedule = {.peak = 0.01},
               .clip_norm = 0.1,
               .scaler = {.enabled = true, .growth_interval = 2},
               .ema_decay = 0.9},
      .plan = {.precision = PrecisionPlan::uniform({"toy"}, Precision::fp32, "")},
      .saving = {.output = {folder.path(), "toy"}},
      .recovery = {.thriftier = next_toy_plan,
                   .record =
                       [](std::int64_t step, const MemoryPlan& memory) {
                         return nlohmann::json::array(
                             {step, memory.offloaded.paths().size(), memory.preview.tile_side});
                       },
                   .remedies = "Buy more."}};
};

void expect_as_if_nothing_happened(HungryRun& run) {
  HungryRun untroubled;
  untroubled.train();
  EXPECT_EQ(run.train().status, Outcome::completed);
  EXPECT_THAT(run.task.faults, testing::IsEmpty());
  EXPECT_EQ(run.state(4), untroubled.state(4));
  EXPECT_EQ(run.figures(), untroubled.figures());
}

// While it lives, tensors on the CPU come through a gate.
class GatedAllocator final : public c10::Allocator {
 public:
  explicit GatedAllocator(std::function<bool(std::int64_t)> admits) : admits_(std::move(admits)) {
    c10::SetCPUAllocator(this, 1);
  }
  ~GatedAllocator() override { c10::SetCPUAllocator(usual_, 1); }
  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes > 0 && !admits_(static_cast<std::int64_t>(bytes))) throw std::bad_alloc();
    return usual_->allocate(bytes);
  }
  c10::DeleterFnPtr raw_deleter() const override { return usual_->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  c10::Allocator* usual_ = c10::GetCPUAllocator();
  std::function<bool(std::int64_t)> admits_;
};

TEST(Recovery, AStepIsTakenAgainFromWhereverItRanOut) {
  for (const char* place : {"inputs 1.0", "forward 3.0", "backward 3.0", "forward 3.1", "backward 4.1"}) {
    SCOPED_TRACE(place);
    HungryRun run({place});
    expect_as_if_nothing_happened(run);
    EXPECT_THAT(run.changes(), ElementsAre(testing::EndsWith("From now on, every block is recomputed.")));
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
        ElementsAre("Out of memory in step 2. From now on, every block is recomputed.",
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

// The toy's passes take little, so the update is where memory is shortest.
TEST(Recovery, NoLimitLeavesAnUpdateHalfDone) {
  for (const OptimizerKind kind :
       {OptimizerKind::adamw, OptimizerKind::adamw8bit, OptimizerKind::adafactor, OptimizerKind::prodigy}) {
    SCOPED_TRACE(name_of(kind));
    HungryRun untroubled;
    untroubled.options.step.optimizer.kind = kind;
    untroubled.options.checkpoint_every = 2;
    untroubled.train();
    std::set<std::int64_t> ends;
    for (std::int64_t room = 0; !ends.contains(4) && room < 1 << 20; room += 12000) {
      std::int64_t limit = INT64_MAX;
      const GatedAllocator gate(
          [&](std::int64_t bytes) { return live_host_tensor_bytes() + bytes <= limit; });
      HungryRun run;
      run.options.step.optimizer.kind = kind;
      run.task.on_place = [&](const std::string& place) {
        if (place == "inputs 3.0" && limit == INT64_MAX)
          limit = live_host_tensor_bytes() - total_bytes(run.task.weights) + room;
      };
      try {
        run.train();
      } catch (const RunError& error) {
        ASSERT_THAT(error.what(), HasSubstr(" is saved"));
      }
      const std::int64_t end = run.channel.last_step();
      ASSERT_EQ(run.state(end), untroubled.state(end)) << room;
      ends.insert(end);
    }
    EXPECT_THAT(ends, ElementsAre(2, 4));
  }
}

TEST(Recovery, WhicheverAllocationOfAStepFailsNothingIsLost) {
  for (const OptimizerKind kind :
       {OptimizerKind::adamw, OptimizerKind::adamw8bit, OptimizerKind::adafactor, OptimizerKind::prodigy}) {
    SCOPED_TRACE(name_of(kind));
    HungryRun untroubled;
    untroubled.options.step.optimizer.kind = kind;
    untroubled.train();
    for (std::int64_t doomed = 1, count = 1; doomed <= count; ++doomed) {
      bool counting = false;
      count = 0;
      const GatedAllocator gate([&](std::int64_t /*bytes*/) { return !counting || ++count != doomed; });
      HungryRun run;
      run.options.step.optimizer.kind = kind;
      run.task.on_place = [&](const std::string& place) {
        if (place == "backward 3.1" || place == "inputs 4.0") counting = place == "backward 3.1";
      };
      ASSERT_NO_THROW(run.train()) << doomed;
      ASSERT_EQ(run.state(4), untroubled.state(4)) << doomed;
    }
  }
}

// Adafactor's third update finds no memory once it has changed one tensor, until `relieved` says otherwise.
void train_starved(HungryRun& run, const std::function<bool()>& relieved) {
  run.options.step.optimizer.kind = OptimizerKind::adafactor;
  const auto* watched = run.task.weights.begin()->second.const_data_ptr<float>();
  std::optional<float> before;
  run.task.on_place = [&](const std::string& place) {
    if (place == "inputs 3.0") before = *watched;
  };
  bool over = false;
  const GatedAllocator gate([&](std::int64_t /*bytes*/) {
    if (!before || *watched == *before) return true;
    return over = over || relieved();
  });
  run.train();
}

TEST(Recovery, AnUpdateThatLosesItsRoomTakesTheModelsOrWaits) {
  HungryRun untroubled;
  train_starved(untroubled, [] { return true; });

  HungryRun offloading;
  train_starved(offloading, [&] { return !offloading.task.memory.offloaded.empty(); });
  EXPECT_THAT(offloading.all<PauseEvent>(), testing::IsEmpty());
  EXPECT_EQ(offloading.state(4), untroubled.state(4));

  HungryRun waiting;
  waiting.options.recovery = {};
  train_starved(waiting, [&] { return !waiting.all<PauseEvent>().empty(); });
  EXPECT_THAT(waiting.all<PauseEvent>(),
              ElementsAre(testing::Field(&PauseEvent::problem, HasSubstr("step 3's update")),
                          testing::Field(&PauseEvent::paused, false)));
  EXPECT_EQ(waiting.state(4), untroubled.state(4));
}

TEST(Recovery, AHalfDoneUpdateIsNeverSaved) {
  HungryRun run;
  run.options.recovery = {};
  const auto stop = [&] {
    run.channel.send(Command::stop);
    return false;
  };
  EXPECT_THAT([&] { train_starved(run, stop); }, ThrowsMessage<RunError>(HasSubstr("step 3's update")));
  EXPECT_THAT(run.options.saving.output.checkpoint_steps(), testing::IsEmpty());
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
                          testing::EndsWith("step 4. From now on, every block is recomputed.")));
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

void train_together(HungryRun& first, HungryRun& second) {
  ThreadGroup::Link link;
  const std::jthread follower([&] {
    ThreadGroup group(1, link);
    EXPECT_THROW(second.train(group), ProcessGroupEnded);
  });
  ThreadGroup group(0, link);
  first.train(group);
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

TEST(Recovery, AGroupFinishesAnUpdateThatRanOutInAFollower) {
  std::array<HungryRun, 4> runs{HungryRun(), HungryRun(), HungryRun(), HungryRun()};
  for (HungryRun& run : runs) {
    run.options.step.optimizer.kind = OptimizerKind::adafactor;
    // So that the follower owns two tensors, and runs out between them.
    run.task.weights["toy.3.weight"] = at::eye(80).set_requires_grad(true);
  }
  train_together(runs[0], runs[1]);

  static thread_local std::optional<float> before;
  const auto* watched = runs[3].task.weights.at("toy.1.weight").const_data_ptr<float>();
  runs[3].task.on_place = [&](const std::string& place) {
    if (place == "inputs 3.1") before = *watched;
  };
  bool refused = false;
  const GatedAllocator gate(
      [&](std::int64_t /*bytes*/) { return !before || *watched == *before || std::exchange(refused, true); });
  train_together(runs[2], runs[3]);
  EXPECT_TRUE(refused);
  EXPECT_EQ(runs[2].state(4), runs[0].state(4));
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
